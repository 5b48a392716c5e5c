package kube

import "net/http"

// As returns a client on the same connections that impersonates user. Its
// requests need the admin's token.
func (c *Client) As(user string) *Client {
	return &Client{url: c.url, http: &http.Client{Transport: impersonator{c.http.Transport, user}}}
}

type impersonator struct {
	next http.RoundTripper
	user string
}

func (i impersonator) RoundTrip(r *http.Request) (*http.Response, error) {
	r = r.Clone(r.Context())
	r.Header.Set("Impersonate-User", i.user)
	return i.next.RoundTrip(r)
}
