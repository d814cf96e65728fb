name: broken_streams
description: Every stream from the model goes wrong part-way. It ends early, is cut, reports an error, or stalls.
# Each takes a quarter of the streams.
rules:
  - fault: early_end
    match: {backend: llm, stream: true}
    when: {probability: 0.25}
  - fault: cut
    match: {backend: llm, stream: true}
    when: {probability: 0.3333}
  - fault: stream_error
    match: {backend: llm, stream: true}
    when: {probability: 0.5}
  - fault: stall
    match: {backend: llm, stream: true}
    with: {duration: 5s}
