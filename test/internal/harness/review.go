package harness

import (
	"bytes"
	"context"
	"crypto/tls"
	"encoding/base64"
	"encoding/json"
	"fmt"
	"io"
	"net/http"
	"time"
)

// Response is a reply, read to its end.
type Response struct {
	Code   int
	Proto  string
	Header http.Header
	Body   []byte
	// Outcome is the Breakwater-Outcome header.
	Outcome string
	// Close reports "Connection: close".
	Close bool
	Took  time.Duration
}

// User is the name that a TokenReview was authenticated as, or else empty.
func (r Response) User() string {
	var review struct {
		Status struct {
			Authenticated bool
			User          struct{ Username string }
		}
	}
	if r.Code/100 != 2 || json.Unmarshal(r.Body, &review) != nil || !review.Status.Authenticated {
		return ""
	}
	return review.Status.User.Username
}

func (r Response) String() string {
	return fmt.Sprintf("%d %s after %v: %.400s", r.Code, r.Outcome, r.Took.Round(time.Millisecond), r.Body)
}

// NewClient makes a client with its own connections. It ignores proxy settings
// and follows no redirect. The TLS settings may be nil.
func NewClient(config *tls.Config) *http.Client {
	return &http.Client{
		Transport:     &http.Transport{TLSClientConfig: config.Clone(), ForceAttemptHTTP2: true, MaxIdleConnsPerHost: 1024},
		CheckRedirect: func(*http.Request, []*http.Request) error { return http.ErrUseLastResponse },
		Timeout:       Patience,
	}
}

// Post sends a review to any URL.
func Post(ctx context.Context, client *http.Client, url string, body []byte) (Response, error) {
	request, err := http.NewRequestWithContext(ctx, http.MethodPost, url, bytes.NewReader(body))
	if err != nil {
		return Response{}, err
	}
	request.Header.Set("Content-Type", "application/json")
	return Do(client, request)
}

// Get fetches any URL.
func Get(client *http.Client, url string) (Response, error) {
	request, err := http.NewRequest(http.MethodGet, url, nil)
	if err != nil {
		return Response{}, err
	}
	return Do(client, request)
}

// Do sends a request and reads the whole reply.
func Do(client *http.Client, request *http.Request) (Response, error) {
	start := time.Now()
	response, err := client.Do(request)
	if err != nil {
		return Response{Took: time.Since(start)}, err
	}
	defer func() { _ = response.Body.Close() }()
	body, err := io.ReadAll(response.Body)
	return Response{
		Code: response.StatusCode, Proto: response.Proto, Header: response.Header, Body: body,
		Outcome: response.Header.Get("Breakwater-Outcome"), Close: response.Close, Took: time.Since(start),
	}, err
}

// TokenReview is a v1 review of token.
func TokenReview(token string) []byte {
	return fmt.Appendf(nil, `{"kind":"TokenReview","apiVersion":"authentication.k8s.io/v1","spec":{"token":%s}}`, quote(token))
}

// AccessReview is a v1 SubjectAccessReview that asks whether user may get pods.
func AccessReview(user string) []byte {
	return fmt.Appendf(nil, `{"kind":"SubjectAccessReview","apiVersion":"authorization.k8s.io/v1",`+
		`"spec":{"user":%s,"resourceAttributes":{"verb":"get","resource":"pods"}}}`, quote(user))
}

// AdmissionReview is a v1 review whose object holds this many bytes of padding.
func AdmissionReview(uid string, padding int) []byte {
	return fmt.Appendf(nil, `{"kind":"AdmissionReview","apiVersion":"admission.k8s.io/v1",`+
		`"request":{"uid":%s,"operation":"CREATE","object":{"data":"%s"}}}`, quote(uid), bytes.Repeat([]byte("x"), padding))
}

// JWT is a token with these JSON claims and a signature that verifies nowhere.
func JWT(claims string) string {
	encode := base64.RawURLEncoding.EncodeToString
	return encode([]byte(`{"alg":"RS256"}`)) + "." + encode([]byte(claims)) + "." + encode([]byte("not a signature"))
}

// ServiceAccountJWT has the claims of a projected service-account token.
func ServiceAccountJWT(name string) string {
	return JWT(fmt.Sprintf(`{"iss":"https://kubernetes.default.svc.cluster.local","sub":%s,`+
		`"kubernetes.io":{"namespace":"default","serviceaccount":{"name":%s}}}`,
		quote("system:serviceaccount:default:"+name), quote(name)))
}

func quote(text string) []byte {
	quoted, _ := json.Marshal(text) // A string always encodes.
	return quoted
}
