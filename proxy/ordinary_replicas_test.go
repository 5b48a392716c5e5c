package proxy

import (
	"crypto/ed25519"
	"crypto/rand"
	"crypto/tls"
	"crypto/x509"
	"encoding/pem"
	"fmt"
	"net/http"
	"os"
	"path/filepath"
	"slices"
	"strings"
	"sync"
	"testing"
	"time"
)

// TestThreeReplicas has one replica of three fall ill, or none.
func TestThreeReplicas(t *testing.T) {
	t.Parallel()
	checkLoads(t, slices.Concat(replicaLoads(), balancerLoads()))
}

const sickReplica = "10.0.0.2:5000"

func threeReplicas() []string { return []string{"10.0.0.1:5000", sickReplica, "10.0.0.3:5000"} }

func listingReplicas() []string {
	return []string{"replicas: ['" + strings.Join(threeReplicas(), "', '") + "']"}
}

func atSickReplica(q question) bool { return q.replica == sickReplica }

func overReplicas(name string, best func([]float64) float64, of func(at, all usage) float64) measure {
	return measure{name, func(c *cluster) float64 {
		var values []float64
		for _, address := range threeReplicas() {
			values = append(values, of(c.hook.usedAt(address), c.hook.used()))
		}
		return best(values)
	}}
}

func smallestShare() measure {
	return overReplicas("% of the calls at the least used replica", slices.Min, func(at, all usage) float64 { return 100 * float64(at.calls) / float64(all.calls) })
}

func peakAtOneReplica() measure {
	return overReplicas("most calls at one replica at once", slices.Max, func(at, _ usage) float64 { return float64(at.peak) })
}

func replicaLoads() []load {
	loads := []load{{
		name: "healthy, with a cap of 4", settings: capOf(4), webhook: always(grants(usual)),
		play: func(c *cluster) {
			burstOf(100, func(i int) query { return newLogin(-1 - i) })(c)
			streamOf(50, 10*time.Second, newLogin)(c)
		},
		targets: append(noneFail(), smallestShare().atLeast(25), peakAtOneReplica().atMost(4)),
	}, {
		name: "healthy and quiet", webhook: always(grants(quick)), play: streamOf(5, 20*time.Second, newCreate),
		targets: append(noneFail(), smallestShare().atLeast(25)),
	},
		fallingIll("one hangs", func(c *cluster, ill bool) { c.afflict(ill, hangs()) }),
		fallingIll("one answers 500", func(c *cluster, ill bool) { c.afflict(ill, errs(500)) }),
		fallingIll("one refuses connections", func(c *cluster, ill bool) { c.hook.setStopped(sickReplica, ill) }),
		{
			name: "one stalls and then denies everyone", settings: []string{"cache: {allowTTL: 5s}"},
			webhook: always(grants(usual)),
			play: func(c *cluster) {
				c.api.tokenTTL = 2 * time.Second
				c.steadily(50, 60*time.Second, func(i int) { c.once(nodes, loginOf(fmt.Sprint("node-", i%50))) })
				time.Sleep(2 * time.Second)
				c.afflict(true, denies(incidentStall))
				streamOf(10, 58*time.Second, newLogin)(c)
			},
			targets: []target{users.failing().atMost(1), nodes.failing().is(0)},
		}, {
			name: "restarted one at a time", webhook: always(grants(usual)),
			play: func(c *cluster) {
				streamOf(20, 25*time.Second, newLogin)(c)
				streamOf(10, 25*time.Second, newAccess)(c)
				for _, address := range threeReplicas() {
					time.Sleep(3*time.Second + quick)
					c.hook.setStopped(address, true)
					time.Sleep(4 * time.Second)
					c.hook.setStopped(address, false)
				}
			},
			targets: noneFail(),
		}, {
			name: "a revocation while one hangs", webhook: always(grants(usual)),
			play: func(c *cluster) {
				c.api.tokenTTL = 0
				c.once(users, loginOf("revoked"))
				c.hook.set(grants(usual).except("revoked", denies(usual)).unless(atSickReplica, hangs()))
				streamOf(5, 70*time.Second, newLogin)(c)
				time.Sleep(65 * time.Second) // past allowTTL
				c.once(culprits, loginOf("revoked"))
			},
			targets: []target{culprits.decided(rejected).is(100)},
		},
	}
	for i := range loads {
		loads[i].upstream = listingReplicas()
	}
	return loads
}

func (c *cluster) afflict(ill bool, with behaviour) {
	c.hook.set(grants(usual).unless(func(q question) bool { return ill && atSickReplica(q) }, with))
}

func fallingIll(name string, setIll func(c *cluster, ill bool)) load {
	const usedAgain = "seconds from its recovery to its next user's review"
	return load{
		name: name, webhook: always(grants(usual)),
		play: func(c *cluster) {
			streamOf(20, 45*time.Second, newLogin)(c)
			time.Sleep(2*time.Second + quick)
			setIll(c, true)
			time.Sleep(30 * time.Second)
			setIll(c, false)
			recovered, first := time.Now(), sync.Once{}
			c.hook.set(func(q question) reaction {
				if atSickReplica(q) && q.token != "" {
					first.Do(func() { c.record(usedAgain, time.Since(recovered).Seconds()) })
				}
				return grants(usual)(q)
			})
		},
		targets: []target{users.failing().atMost(1), figure(usedAgain).atMost(10)},
	}
}

// balancerLoads have one address, before which a balancer gives each connection to
// the next replica.
func balancerLoads() []load {
	// With no proxy, HTTP/1.1 loses one login for each connection that goes to the
	// hung replica, and HTTP/2 loses all that follow if its one connection does.
	oneHung := func(name string, http2 bool, noProxy target) load {
		return load{
			name: "behind a balancer, one hung, over " + name,
			webhook: func(c *cluster) behaviour {
				c.transport = &http.Transport{DialContext: c.hook.dial, MaxIdleConnsPerHost: 25, ForceAttemptHTTP2: true}
				c.hook.balance(threeReplicas()...)
				if http2 {
					c.serveHTTP2()
				}
				// The hung one is whichever gets the first review, so no caller is spared by luck.
				var first sync.Once
				var hung string
				return grants(usual).unless(func(q question) bool {
					first.Do(func() { hung = q.replica })
					return q.replica == hung
				}, hangs())
			},
			play:    streamOf(20, 10*time.Second, newLogin),
			targets: []target{users.failing().atMost(noProxy.high)}, noProxy: []target{noProxy},
		}
	}
	pinned := oneHung("HTTP2", true, users.failing().is(100))
	// Any number beats none, so this asks for what HTTP/1.1 would lose at worst.
	pinned.targets = []target{users.failing().atMost(100.0 / 3)}
	return []load{oneHung("HTTP1.1", false, users.failing().is(1)), pinned, {
		// That each sidecar gets its half is the listener's doing, and tested there.
		name: "one of two sidecars, with 40 logins at once and a cap of 4", settings: capOf(4),
		webhook: always(grants(250 * time.Millisecond)), play: burstOf(20, newLogin),
		targets: append(noneFail(), peakCalls().atMost(4)),
	}}
}

// serveHTTP2 has the webhook speak TLS, and its callers trust it.
func (c *cluster) serveHTTP2() {
	public, private, err := ed25519.GenerateKey(rand.Reader)
	if err != nil {
		c.Fatal(err)
	}
	template := &x509.Certificate{DNSNames: []string{c.host}, NotBefore: time.Now().Add(-time.Hour), NotAfter: time.Now().AddDate(1, 0, 0)}
	der, err := x509.CreateCertificate(rand.Reader, template, template, public, private)
	if err != nil {
		c.Fatal(err)
	}
	file, text := filepath.Join(c.TempDir(), "ca.crt"), pem.EncodeToMemory(&pem.Block{Type: "CERTIFICATE", Bytes: der})
	if err := os.WriteFile(file, text, 0o600); err != nil {
		c.Fatal(err)
	}
	c.scheme, c.trust = "https", []string{fmt.Sprintf("tls: {caFile: %q}", file)}
	c.transport.TLSClientConfig = &tls.Config{RootCAs: x509.NewCertPool()}
	c.transport.TLSClientConfig.RootCAs.AppendCertsFromPEM(text)
	c.hook.secure(&tls.Config{Certificates: []tls.Certificate{{Certificate: [][]byte{der}, PrivateKey: private}}, NextProtos: []string{"h2"}})
}
