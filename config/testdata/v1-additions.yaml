# The keys of breakwater/v1 that v1.yaml lacks, none at its default. Later releases must read this file as it is.
apiVersion: breakwater/v1
listen:
  http2: false
  tls:
    certFile: serving.crt
    keyFile: serving.key
    clientCAFile: ca.crt
    minVersion: "1.2"
    cipherSuites: [TLS_ECDHE_ECDSA_WITH_CHACHA20_POLY1305, TLS_ECDHE_RSA_WITH_AES_256_GCM_SHA384]
    clientNames: [kube-apiserver]
    serverName: gate.guard.svc
audit:
  file: "-"
peers:
  address: 10.0.0.1:9442
  join: [10.0.0.2:9442, cp3:9442]
  keyFile: peers.key
webhooks:
- upstream:
    url: https://hook.internal:5000/v1
    replicas: [10.0.0.1:5000, hook.internal:5000]
    identity: legacy
    attempts: 2
    denyStatuses: [401, 500]
  limits:
    maxConcurrent: 4
    growTo: 32
    maxBodySize: 1.5Mi
  cache:
    staleAfter: 0s
    maxBytes: 200M
  callback:
    tokenFile: callback.token
  refuse:
  - user: mallory
  - tokenSHA256: 50D858E0985ECC7F60418AAF0CC5AB587F42C2570A884095A9E8CCACD0F6545C
