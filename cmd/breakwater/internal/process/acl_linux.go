package process

import "syscall"

// readACL returns nil for a file that has no access control list.
func readACL(path string) []byte {
	acl := make([]byte, 4096)
	size, err := syscall.Getxattr(path, "system.posix_acl_access", acl)
	if err != nil {
		return nil
	}
	return acl[:size]
}
