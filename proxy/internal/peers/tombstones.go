package peers

import (
	"time"

	"github.com/breakwater/breakwater/proxy/internal/store/cache"
	"github.com/breakwater/breakwater/proxy/internal/store/ledger"
)

type wireTombstone struct {
	ID    ledger.ID     `json:"id"`
	Age   time.Duration `json:"age"`
	Purge bool          `json:"purge,omitempty"`
	Names wireNames     `json:"names,omitempty"`
	// An older release skips these. That ends more allows there, except that it purges
	// only the spellings of a name that have a tombstone of their own.
	Dated   bool      `json:"dated,omitempty"`
	AnyCase bool      `json:"anyCase,omitempty"`
	Review  wireNames `json:"review,omitempty"`
}

// wireNames maps each secret to the subject's key under it.
type wireNames map[cache.SecretID][]byte

func namesToWire(names []ledger.Name) wireNames {
	wire := wireNames{}
	for _, name := range names {
		wire[name.Under] = name.Key[:]
	}
	return wire
}

func (w wireNames) names() (names []ledger.Name) {
	for under, key := range w {
		names = append(names, ledger.Name{Under: under, Key: cache.Key(key)})
	}
	return names
}

func tombstonesToWire(tombstones []ledger.Tombstone, now time.Time) (wire []wireTombstone) {
	for _, t := range tombstones {
		wire = append(wire, wireTombstone{t.ID, min(now.Sub(t.At), farOff), t.Purge, namesToWire(t.Names), t.Dated, t.AnyCase, namesToWire(t.Review)})
	}
	return wire
}

func tombstonesOf(wire []wireTombstone, answered time.Time) (tombstones []ledger.Tombstone) {
	for _, t := range wire {
		tombstones = append(tombstones, ledger.Tombstone{
			ID: t.ID, At: answered.Add(-t.Age), Purge: t.Purge, Dated: t.Dated, AnyCase: t.AnyCase, Names: t.Names.names(), Review: t.Review.names(),
		})
	}
	return tombstones
}
