package peers

import (
	"crypto/hmac"
	"crypto/sha256"
	"encoding/base64"
	"encoding/hex"
	"fmt"
	"io/fs"
	"os"
	"slices"
	"strings"

	"github.com/breakwater/breakwater/config"
	"github.com/breakwater/breakwater/config/userfile"
	"github.com/breakwater/breakwater/proxy/internal/store/cache"
)

// maxKeys is more than a rotation needs. Each one costs every lookup that misses.
const maxKeys = 8

// Settings are the peers' part of a config, with the key file read. With no
// Address there are no peers.
type Settings struct {
	Address string
	Join    []string
	Keys    []Key
	Listen  Listen
}

// Load reads the key file that a config names. It uses no network.
func Load(c config.Peers, listen Listen) (Settings, error) {
	if c.Address == "" {
		return Settings{}, nil
	}
	keys, err := ReadKeys(c.KeyFile)
	return Settings{Address: c.Address, Join: c.Join, Keys: keys, Listen: listen}, err
}

// Key encrypts the traffic between peers.
type Key [32]byte

func (Key) String() string { return "[redacted]" }

// Secrets returns the HMAC secret that follows from each key. A secret is kept in
// the state file, and does not lead back to its key.
func Secrets(keys []Key) (secrets []cache.Secret) {
	for _, key := range keys {
		secrets = append(secrets, cache.Secret(key.derive("breakwater peers: cache keys")))
	}
	return secrets
}

// fingerprints tell keys apart, and may be shown.
func fingerprints(keys []Key) (all []string) {
	for _, key := range keys {
		all = append(all, hex.EncodeToString(key.derive("breakwater peers: fingerprint")[:4]))
	}
	return all
}

func (k Key) derive(purpose string) []byte {
	mac := hmac.New(sha256.New, k[:])
	mac.Write([]byte(purpose))
	return mac.Sum(nil)
}

// ReadKeys reads peers.keyFile. The first key encrypts, and all decrypt. No error
// quotes the file.
func ReadKeys(file string) ([]Key, error) {
	const remedy = "make one with: head -c 32 /dev/urandom | base64"
	// Reading a pipe could wait for ever.
	if info, err := os.Stat(file); err == nil && info.Mode()&fs.ModeNamedPipe != 0 {
		return nil, fmt.Errorf("peers.keyFile %s is not a regular file", file)
	}
	data, err := userfile.Read(file, userfile.Secret)
	if err != nil {
		return nil, fmt.Errorf("peers.keyFile: %w", err)
	}
	var keys []Key
	for i, line := range strings.Split(string(data), "\n") {
		line = strings.TrimSpace(line)
		if line == "" {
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
