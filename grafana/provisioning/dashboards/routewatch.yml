apiVersion: 1
providers:
  - name: routewatch
    type: file
    options:
      path: /var/lib/grafana/dashboards
