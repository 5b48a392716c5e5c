package kube

// KeepConnections is a flag for Start. Without it kube-apiserver closes an HTTP/2
// connection after each 401. Where one Client stands for many callers, the good
// ones would then pay for the bad ones' handshakes.
const KeepConnections = "--feature-gates=UnauthenticatedHTTP2DOSMitigation=false"
