admin:
  socket: /run/long/long/long/long/long/long/long/long/long/long/long/long/long/long/long/long/long/long/long/long/long/admin.sock
webhooks:
- upstream: {url: http://127.0.0.1:5000}
#> f.yaml:2:11: admin.socket is 120 bytes long as an absolute path, and a unix socket allows 107; use a shorter one, such as /run/breakwater/admin.sock
