package main

import (
	"cmp"
	"context"
	"crypto/tls"
	"crypto/x509"
	"flag"
	"fmt"
	"io"
	"net/http"
	"os"
	"strings"
	"sync"
	"time"
)

// Each caller waits for its answer. At a fixed rate, requests would pile up
// on the one emulated CPU, and time out whatever Breakwater did.
const (
	callers = 2
	pause   = 500 * time.Millisecond
)

// sendLoad posts to the guest's kube-apiserver until it is told to stop, and never
// retries. It prints a line for each request: its HTTP status, or 000 for no answer.
func sendLoad(ctx context.Context, args []string) error {
	flags := flag.NewFlagSet("load", flag.ExitOnError)
	path := flags.String("path", "", "where to post")
	body := flags.String("body", "", "the JSON to post")
	token := flags.String("token", "", "the bearer token; by default a new one each time, which no cache can answer")
	if err := flags.Parse(args); err != nil {
		return err
	}
	client, err := newClient()
	if err != nil {
		return err
	}
	var group sync.WaitGroup
	for range callers {
		group.Go(func() {
			for ; ctx.Err() == nil; time.Sleep(pause) {
				sent := time.Now()
				status, detail := post(client, *path, *body, cmp.Or(*token, fmt.Sprint("good-", sent.UnixNano())))
				fmt.Printf("%03d %s %.300q\n", status, sent.Format("15:04:05.0"), detail)
			}
		})
	}
	group.Wait()
	return nil
}

func newClient() (*http.Client, error) {
	ca, err := os.ReadFile("/etc/kubernetes/pki/ca.crt")
	if err != nil {
		return nil, err
	}
	roots := x509.NewCertPool()
	roots.AppendCertsFromPEM(ca)
	transport := &http.Transport{ForceAttemptHTTP2: true, TLSClientConfig: &tls.Config{RootCAs: roots}}
	return &http.Client{Transport: transport, Timeout: time.Minute}, nil
}

// post returns the status, with the reply or the error if nothing was created.
func post(client *http.Client, path, body, token string) (status int, detail string) {
	request, err := http.NewRequest(http.MethodPost, "https://node:6443"+path, strings.NewReader(body))
	if err != nil {
		return 0, err.Error()
	}
	request.Header.Set("Authorization", "Bearer "+token)
	request.Header.Set("Content-Type", "application/json")
	response, err := client.Do(request)
	if err != nil {
		return 0, err.Error()
	}
	defer response.Body.Close()
	reply, err := io.ReadAll(response.Body)
	if err != nil {
		return 0, err.Error()
	}
	if response.StatusCode == http.StatusCreated {
		return response.StatusCode, ""
	}
	return response.StatusCode, string(reply)
}
