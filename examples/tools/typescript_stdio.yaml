agent: {command: [node, --import, tsx, typescript_stdio.ts], timeout: 30s}
golden_prompts:
  - prompt: Please refund order B-2002, it arrived broken.
    invariants: [{type: contains, value: "refunded $18.00"}]
