package worlds

import (
	"context"
	"crypto/tls"
	"fmt"
	"io"
	"log"
	"net"
	"net/http"
	"regexp"
	"sync/atomic"
	"time"
)

// ListenFunc opens a listener, at a new address if it is given none.
type ListenFunc func(address string) (net.Listener, error)

// lookEvery is how soon a listener follows a replica that goes down or comes back.
const lookEvery = 50 * time.Millisecond

// Serve starts a world's webhook. With a certificate it speaks TLS.
func Serve(w World, listen ListenFunc, cert *tls.Certificate) (*Webhook, error) {
	h := newWebhook(w)
	for i := range len(h.replicas) + 1 {
		listener, err := listen("")
		if err != nil {
			h.Close()
			return nil, err
		}
		if i == len(h.replicas) {
			h.Address = listener.Addr().String()
			context.AfterFunc(h.open, h.serve(listener, cert, h.replicas...))
		} else {
			h.Addresses = append(h.Addresses, listener.Addr().String())
			h.running.Go(func() { h.runReplica(h.replicas[i], listener, listen, cert) })
		}
	}
	return h, nil
}

// Close ends every call and connection.
func (h *Webhook) Close() {
	h.close()
	h.running.Wait()
}

// runReplica listens whenever the replica is not down.
func (h *Webhook) runReplica(r *replica, listener net.Listener, listen ListenFunc, cert *tls.Certificate) {
	address, stop := listener.Addr().String(), h.serve(listener, cert, r)
	for _, f := range h.world.Faults {
		if f.Reply != Down || f.Replica != 0 && f.Replica != r.number {
			continue
		}
		for h.open.Err() == nil && h.elapsed() < f.From {
			sleep(h.open, lookEvery)
		}
		stop()
		sleep(h.open, f.To-h.elapsed())
		// A passing connection may have borrowed the port.
		for h.open.Err() == nil {
			if listener, err := listen(address); err == nil {
				stop = h.serve(listener, cert, r)
				break
			}
			sleep(h.open, lookEvery)
		}
	}
	<-h.open.Done()
	stop()
}

// link is a connection, and the replica that it was given to.
type link struct {
	conn    net.Conn
	replica *replica
}

type linkKey struct{}

func (h *Webhook) serve(listener net.Listener, cert *tls.Certificate, replicas ...*replica) (stop func()) {
	var turn atomic.Int64
	server := &http.Server{
		Handler: http.HandlerFunc(h.handle), ErrorLog: log.New(io.Discard, "", 0), Protocols: new(http.Protocols),
		HTTP2: &http.HTTP2Config{MaxConcurrentStreams: 10_000},
		ConnContext: func(ctx context.Context, conn net.Conn) context.Context {
			return context.WithValue(ctx, linkKey{}, link{conn, replicas[int(turn.Add(1)-1)%len(replicas)]})
		},
	}
	server.Protocols.SetHTTP1(true)
	server.Protocols.SetHTTP2(h.world.HTTP2)
	h.running.Go(func() {
		if cert == nil {
			_ = server.Serve(listener)
			return
		}
		server.TLSConfig = &tls.Config{Certificates: []tls.Certificate{*cert}}
		_ = server.ServeTLS(listener, "", "")
	})
	return func() { _, _ = server.Close(), listener.Close() }
}

// requestUID matches the first uid of an AdmissionReview, which is its request's.
var requestUID = regexp.MustCompile(`"uid":"[^"]*"`)

func (h *Webhook) handle(w http.ResponseWriter, req *http.Request) {
	over := req.Context().Value(linkKey{}).(link)
	body, _ := io.ReadAll(req.Body)
	id, found := findReview(body)
	var reply Reply
	if found {
		reply = h.answer(over.replica, id)
	} else {
		reply = h.answerCheck(over.replica, len(body) > 0)
	}
	switch reply {
	case Allow, Deny:
		w.Header().Set("Content-Type", "application/json")
		_, _ = w.Write(verdict(h.world.Kind, reply == Allow, id, body))
	case Reset, Down:
		if tcp, ok := over.conn.(interface{ SetLinger(int) error }); ok && reply == Reset {
			_ = tcp.SetLinger(0)
		}
		_ = over.conn.Close()
	case throttled:
		w.Header().Set("Retry-After", "1")
		w.WriteHeader(http.StatusTooManyRequests)
	default:
		w.WriteHeader(int(reply))
	}
}

// answerCheck answers what is not one of the world's reviews, such as a health check.
// That shares a fault of the whole replica, but sees nothing wrong with false denials.
func (h *Webhook) answerCheck(r *replica, isReview bool) Reply {
	fault := h.fault(r, func(f Fault) bool { return f.Group == "" && f.Share == 0 && f.Attempt == 0 && f.Reply != Deny })
	h.suffer(fault)
	if fault.Reply != 0 {
		return fault.Reply
	}
	if isReview {
		h.work(r, h.world.Median)
	}
	return Allow
}

func verdict(kind Kind, allowed bool, id reviewID, request []byte) []byte {
	switch {
	case kind == Admission:
		return fmt.Appendf(nil, `{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1","response":{%s,"allowed":%t}}`, requestUID.Find(request), allowed)
	case kind == Access:
		return fmt.Appendf(nil, `{"status":{"allowed":%t,"denied":%t}}`, allowed, !allowed)
	case allowed:
		return fmt.Appendf(nil, `{"status":{"authenticated":true,"user":{"username":"u%d-%d"}}}`, id.stream, id.number)
	default:
		return []byte(`{"status":{"authenticated":false}}`)
	}
}
