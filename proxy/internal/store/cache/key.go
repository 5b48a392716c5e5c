package cache

import (
	"crypto/hmac"
	"crypto/rand"
	"crypto/sha256"
	"encoding/binary"
	"hash"
	"sync"
)

// Key stands for some text, and without the Secret says nothing of it.
type Key [sha256.Size]byte

// short is enough of a key to index by. Nobody can aim at a collision.
func (k *Key) short() uint64 { return binary.LittleEndian.Uint64(k[:]) }

// Secret keys every HMAC, so that a memory dump or a guess cannot be tested
// against entries, and no caller can aim at another's.
type Secret [32]byte

func (Secret) String() string { return "[redacted]" }

// SecretID names a Secret, and says nothing of it.
type SecretID uint64

// ID returns the secret's name.
func (s Secret) ID() SecretID {
	sum := sha256.Sum256(s[:])
	return SecretID(binary.BigEndian.Uint64(sum[:]))
}

// NewSecret returns a random Secret.
func NewSecret() (secret Secret) {
	rand.Read(secret[:])
	return secret
}

// Domain keeps the keys of different things apart.
type Domain byte

// The domains. Their values are part of the state file's format.
const (
	OfReview Domain = 'r'
	OfToken  Domain = 't'
	OfUser   Domain = 'u'
	OfCanary Domain = 'c'
	// OfAccess is for an access review, whichever upstream it goes to.
	OfAccess Domain = 'a'
	// OfAnyCase is for a user's name with its case folded.
	OfAnyCase Domain = 'f'
	// OfGroup is for one user's place in one group.
	OfGroup Domain = 'g'
)

// Hasher makes keys. It is safe for concurrent use.
type Hasher struct {
	Secret Secret
	pool   sync.Pool
}

type keyer struct {
	mac     hash.Hash
	scratch []byte
}

// Sum is the key of some fields and a body. Each field goes in with its length,
// so text cannot move from one to the next and give the same key.
func (h *Hasher) Sum(domain Domain, body []byte, fields ...string) Key {
	return h.SumFramed(domain, "", body, "", fields...)
}

// SumFramed is Sum of before+body+after.
func (h *Hasher) SumFramed(domain Domain, before string, body []byte, after string, fields ...string) Key {
	k, _ := h.pool.Get().(*keyer)
	if k == nil {
		k = &keyer{mac: hmac.New(sha256.New, h.Secret[:])}
	}
	defer h.pool.Put(k)

	head := append(k.scratch[:0], byte(domain), byte(len(fields)))
	for _, field := range fields {
		head = append(binary.AppendUvarint(head, uint64(len(field))), field...)
	}
	head = append(append(head, before...), after...)
	k.mac.Reset()
	k.mac.Write(head[:len(head)-len(after)])
	k.mac.Write(body)
	k.mac.Write(head[len(head)-len(after):])
	clear(head) // a field may be a token
	k.scratch = k.mac.Sum(head[:0])
	return Key(k.scratch)
}
