name: model_version_drift
description: A new model version has other habits. It wraps its answers, misnames tools, mistypes arguments and sometimes refuses.
rules:
  - fault: refusal
    match: {backend: llm}
    when: {probability: 0.1}
  - fault: unknown_tool
    match: {backend: llm}
    when: {probability: 0.15}
  - fault: bad_tool_arguments
    match: {backend: llm}
    when: {probability: 0.2}
  - fault: reformat
    match: {backend: llm}
