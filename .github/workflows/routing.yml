# Runs this repository's own action, as its users would.
name: routing
on:
  pull_request:
permissions:
  contents: read
jobs:
  eval:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v5
      - uses: ./
        with:
          intents: examples/filesystem.intents.yaml
          server: npx -y @modelcontextprotocol/server-filesystem@2026.8.31 .
          baseline: examples/filesystem.baseline.json
          fail-on-escalation: true
