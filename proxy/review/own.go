package review

import (
	"fmt"
	"net/http"
	"strings"
)

// The reviews and replies here are Breakwater's own. None of them can allow.

// NewTokenReview returns the review, and its body, that asks about a token.
func NewTokenReview(version APIVersion, token Token) (Review, []byte) {
	r := Review{Kind: TokenReview, APIVersion: version, Token: token}
	body := append(r.appendHeader(nil), `,"metadata":{},"spec":{"token":`...)
	body = append(appendQuoted(body, token.Reveal()), `},"status":{"user":{}}}`...)
	return r, body
}

// appendHeader opens an object with the review's kind and version.
func (r Review) appendHeader(dst []byte) []byte {
	dst = append(append(dst, `{"kind":"`...), r.Kind.String()...)
	return appendQuoted(append(dst, `","apiVersion":`...), string(r.APIVersion))
}

// Failure is a Status reply with an HTTP error code.
func Failure(code int, message string) Reply {
	// Never Kubernetes' own "Timeout" for a 408, which kube-apiserver would retry.
	reason := strings.ReplaceAll(http.StatusText(code), " ", "")
	body := appendQuoted([]byte(`{"kind":"Status","apiVersion":"v1","metadata":{},"status":"Failure","message":`), message)
	body = fmt.Appendf(body, `,"reason":"%s","code":%d}`, reason, code)
	return Reply{Status: code, ContentType: JSON, Body: body}
}

// Refusal is a plain denial of a TokenReview, which kube-apiserver caches.
func (r Review) Refusal() Reply {
	return okReply(append(r.appendHeader(nil), `,"status":{"authenticated":false}}`...))
}

// Denial is an explicit denial of an access, admission or image review. A review of
// unknown kind gets an access denial that names none, which either version takes.
func (r Review) Denial(message string) Reply {
	quoted := appendQuoted(nil, message)
	switch {
	case r.Kind == AdmissionReview:
		return r.rejection(`"code":503,"reason":"ServiceUnavailable"`, message)
	case r.Subkind == ImageReview:
		return okReply(fmt.Appendf(nil, `{"kind":"ImageReview","apiVersion":%s,"status":{"allowed":false,"reason":%s}}`, appendQuoted(nil, string(r.APIVersion)), quoted))
	case r.Kind == AccessReview && r.APIVersion != "":
		return okReply(fmt.Appendf(nil, `%s,"status":{"allowed":false,"denied":true,"reason":%s}}`, r.appendHeader(nil), quoted))
	default:
		// Should it be a TokenReview after all, the error keeps kube-apiserver from caching a denial.
		return okReply(fmt.Appendf(nil, `{"status":{"allowed":false,"denied":true,"reason":%[1]s,"error":%[1]s}}`, quoted))
	}
}

// Deferral is a Denial that asks the client to try again, where the protocol has a
// way to: kube-apiserver passes this rejection on as a 429, whatever the failurePolicy.
func (r Review) Deferral(message string) Reply {
	if r.Kind != AdmissionReview {
		return r.Denial(message)
	}
	return r.rejection(`"code":429,"reason":"TooManyRequests","details":{"retryAfterSeconds":1}`, message)
}

func (r Review) rejection(status, message string) Reply {
	return okReply(fmt.Appendf(nil, `%s,"response":{"uid":%s,"allowed":false,"status":{%s,"message":%s}}}`,
		r.appendHeader(nil), appendQuoted(nil, r.UID), status, appendQuoted(nil, message)))
}

func okReply(body []byte) Reply { return Reply{Status: http.StatusOK, ContentType: JSON, Body: body} }
