# One address for each monitor.
- targets: ["127.0.0.1:19464"]
