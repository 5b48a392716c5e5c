package review

import (
	"bytes"
	"encoding/json"
	"fmt"
	"net/http"
	"strings"
)

// The replies here are Breakwater's own. None of them can allow.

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
	return Reply{Status: http.StatusOK, ContentType: JSON, Body: append(r.appendHeader(nil), `,"status":{"authenticated":false}}`...)}
}

// Head is what the first bytes of a body tell: enough to deny a review that is
// too large to hold. kube-apiserver writes these fields first.
type Head struct {
	Review
	UID string
}

// Sniff reads as much of a Head as prefix holds.
func Sniff(prefix []byte) Head {
	var head Head
	dec := json.NewDecoder(bytes.NewReader(prefix))
	var fields func(parent string) bool
	fields = func(parent string) bool {
		if open, err := dec.Token(); err != nil || open != json.Delim('{') {
			return false
		}
		for dec.More() {
			key, err := dec.Token()
			if err != nil {
				return false
			}
			switch fmt.Sprint(parent, "/", key) {
			case "/kind":
				var name string
				err = dec.Decode(&name)
				head.Kind, head.Subkind = kindNamed(name), subkindNamed(name)
			case "/apiVersion":
				err = dec.Decode(&head.APIVersion)
			case "/request":
				if !fields("request") {
					return false
				}
			case "request/uid":
				err = dec.Decode(&head.UID)
			default:
				err = dec.Decode(new(json.RawMessage))
			}
			if err != nil || head.Kind != Unknown && head.APIVersion != "" && (head.Kind != AdmissionReview || head.UID != "") {
				return false
			}
		}
		_, err := dec.Token()
		return err == nil
	}
	fields("")
	return head
}

// Denial is an explicit denial of an access, admission or image review. A review of
// unknown kind gets an access denial that names none, which either version takes.
func (h Head) Denial(message string) Reply {
	if h.Subkind == ImageReview {
		body := appendQuoted([]byte(`{"kind":"ImageReview","apiVersion":`), string(h.APIVersion))
		body = appendQuoted(append(body, `,"status":{"allowed":false,"reason":`...), message)
		return Reply{Status: http.StatusOK, ContentType: JSON, Body: append(body, "}}"...)}
	}
	body := []byte("{")
	if h.Kind != Unknown && h.APIVersion != "" {
		body = append(h.appendHeader(nil), ',')
	}
	if h.Kind == AdmissionReview {
		body = appendQuoted(append(body, `"response":{"uid":`...), h.UID)
		body = append(body, `,"allowed":false,"status":{"code":503,"reason":"ServiceUnavailable","message":`...)
		body = append(appendQuoted(body, message), "}}}"...)
	} else {
		body = appendQuoted(append(body, `"status":{"allowed":false,"denied":true,"reason":`...), message)
		if h.Kind == Unknown {
			// Should it be a TokenReview after all, this keeps kube-apiserver from caching a denial.
			body = appendQuoted(append(body, `,"error":`...), message)
		}
		body = append(body, "}}"...)
	}
	return Reply{Status: http.StatusOK, ContentType: JSON, Body: body}
}
