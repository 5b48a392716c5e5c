# If this fails, another port is listed first, and would be wired in 443's place.
- op: test
  path: /spec/ports/0/port
  value: 443
- op: add
  path: /spec/ports/0/targetPort
  value: https
