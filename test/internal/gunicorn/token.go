package gunicorn

import (
	"crypto/sha256"
	"encoding/base64"
	"fmt"
)

// Token returns the token that the webhook accepts for user.
func Token(user string) string { return user + "::" + secret(user) }

// WrongToken looks just like Token, and is denied.
func WrongToken(user string) string { return user + "::" + secret("not "+user) }

// ServiceAccountToken returns a JWT from another cluster, which kube-apiserver
// passes on to the webhook and the webhook denies.
func ServiceAccountToken(name string) string {
	claims := fmt.Sprintf(`{"iss":"https://kubernetes.other.svc","aud":["https://kubernetes.other.svc"],`+
		`"sub":"system:serviceaccount:default:%[1]s","exp":4102444800,`+
		`"kubernetes.io":{"namespace":"default","serviceaccount":{"name":"%[1]s"}}}`, name)
	encode := base64.RawURLEncoding.EncodeToString
	return encode([]byte(`{"alg":"RS256","kid":"other"}`)) + "." + encode([]byte(claims)) + "." + encode([]byte(secret(name)))
}

func secret(user string) string { return fmt.Sprintf("%x", sha256.Sum256([]byte(user)))[:32] }
