// Package setup puts Breakwater between kube-apiserver and its webhooks on one node.
//
// There is one mechanism. A config, together with what the node shows (its address,
// its CA, kube-apiserver's flags), gives a list of desired files, and those that
// differ from the disk are written. The config is the one in Git, or else the one
// that is installed, as edited by the flags. Planning does all that can fail, and
// writes nothing.
//
// Each reader has a folder of its own, so that neither container mounts the other's
// key, and neither the CA's: proxy/, apiserver/ and ca/. A file that the config names
// outside proxy/ is an original. Breakwater does not run as root, so it gets a copy,
// which Refresh keeps up to date.
//
// kube-apiserver's own files are never changed. Our flags are appended to its own,
// since the last of a name wins, and a file that needs an edit gets an edited copy.
//
// init.json holds what the config does not say, and a digest of each file as it was
// written. That tells an edit by hand, which is kept until the desired file changes
// too, and is then a refusal.
package setup
