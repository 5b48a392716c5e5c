package fakehook

import (
	"encoding/json"
	"io"
	"net/http"
	"net/url"
)

// Call is one request as the webhook received it.
type Call struct {
	URL    *url.URL
	Proto  string
	Header http.Header
	// ClientName is the common name of the client's certificate.
	ClientName string
	Body       []byte

	// The rest is read from Body, and is empty where Body does not have it.
	Kind       string
	APIVersion string
	Spec       json.RawMessage
	// Token is a TokenReview's, User a SubjectAccessReview's, and UID an
	// AdmissionReview's.
	Token string
	User  string
	UID   string
}

func readCall(r *http.Request) (Call, error) {
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return Call{}, err
	}
	var review struct {
		Kind       string
		APIVersion string
		Spec       json.RawMessage
		Request    struct{ UID string }
	}
	var spec struct{ Token, User string }
	// A body that is no review is still a call, and must be counted as one.
	_ = json.Unmarshal(body, &review)
	_ = json.Unmarshal(review.Spec, &spec)
	call := Call{
		URL: r.URL, Proto: r.Proto, Header: r.Header, Body: body,
		Kind: review.Kind, APIVersion: review.APIVersion, Spec: review.Spec,
		Token: spec.Token, User: spec.User, UID: review.Request.UID,
	}
	if r.TLS != nil && len(r.TLS.PeerCertificates) > 0 {
		call.ClientName = r.TLS.PeerCertificates[0].Subject.CommonName
	}
	return call, nil
}
