package peers

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"fmt"
	"os"
	"slices"
	"strings"

	"github.com/breakwater/breakwater/proxy/internal/store/cache"
)

// maxKeys is more than a rotation needs. Each one costs every lookup that misses.
const maxKeys = 8

// Key encrypts the traffic between peers.
type Key [32]byte

func (Key) String() string { return "[redacted]" }

// Secrets returns the HMAC secret that follows from each key. A secret is kept in
// the state file, and does not lead back to its key.
func Secrets(keys []Key) (secrets []cache.Secret) {
	for _, key := range keys {
		mac := hmac.New(sha256.New, key[:])
		mac.Write([]byte("breakwater peers: cache keys"))
		secrets = append(secrets, cache.Secret(mac.Sum(nil)))
	}
	return secrets
}

// ReadKeys reads peers.keyFile. The first key encrypts, and all decrypt. No error
// quotes the file.
func ReadKeys(file string) ([]Key, error) {
	const remedy = "make one with: head -c 32 /dev/urandom | base64"
	if info, err := os.Stat(file); err == nil && !info.Mode().IsRegular() {
		return nil, fmt.Errorf("peers.keyFile %s is not a regular file", file)
	}
	data, err := os.ReadFile(file)
	if err != nil {
		return nil, fmt.Errorf("peers.keyFile: %w", err)
	}
	var keys []Key
	for i, line := range strings.Split(string(data), "\n") {
		if line = strings.TrimSpace(line); line == "" {
			continue
		}
		key, err := base64.StdEncoding.DecodeString(line)
		switch {
		case err != nil || len(key) != len(Key{}):
			return nil, fmt.Errorf("peers.keyFile %s: line %d is not 32 bytes in base64; %s", file, i+1, remedy)
		case Key(key) == Key{}:
			return nil, fmt.Errorf("peers.keyFile %s: the key on line %d is all zeros; %s", file, i+1, remedy)
		case !slices.Contains(keys, Key(key)):
			keys = append(keys, Key(key))
		}
	}
	switch {
	case len(keys) == 0:
		return nil, fmt.Errorf("peers.keyFile %s holds no key; %s", file, remedy)
	case len(keys) > maxKeys:
		return nil, fmt.Errorf("peers.keyFile %s holds %d keys, and the most is %d; remove those that no peer encrypts with", file, len(keys), maxKeys)
	}
	return keys, nil
}
