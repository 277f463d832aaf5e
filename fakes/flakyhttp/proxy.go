// Package flakyhttp stands in front of a real HTTP server and makes chosen calls
// to it fail, hang or lose their answers.
package flakyhttp

import (
	"bytes"
	"fmt"
	"io"
	"net/http"
	"net/http/httptest"
	"net/http/httputil"
	"net/url"
	"sync"
)

// A Fault handles one call. server passes it on.
type Fault func(w http.ResponseWriter, r *http.Request, server http.Handler)

// A Rule picks the fault for a call, or nil for none. Calls reach it one at a time.
type Rule func(r *http.Request) Fault

// Proxy is an http.Handler that passes calls on, Host header and all, so that
// their signatures hold.
type Proxy struct {
	server http.Handler

	mu   sync.Mutex
	rule Rule
}

// New returns a proxy for the server at a host and port.
func New(address string, transport http.RoundTripper) *Proxy {
	server := httputil.NewSingleHostReverseProxy(&url.URL{Scheme: "http", Host: address})
	server.Transport = transport
	server.ErrorHandler = func(w http.ResponseWriter, _ *http.Request, _ error) { w.WriteHeader(http.StatusBadGateway) }
	return &Proxy{server: server}
}

// Set replaces the rule. With nil, every call passes.
func (p *Proxy) Set(rule Rule) {
	p.mu.Lock()
	defer p.mu.Unlock()
	p.rule = rule
}

func (p *Proxy) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	// The server notices a caller that hangs up only once the body is read.
	body, err := io.ReadAll(r.Body)
	if err != nil {
		return
	}
	r.Body = io.NopCloser(bytes.NewReader(body))
	if fault := p.pick(r); fault != nil {
		fault(w, r, p.server)
		return
	}
	p.server.ServeHTTP(w, r)
}

func (p *Proxy) pick(r *http.Request) Fault {
	p.mu.Lock()
	defer p.mu.Unlock()
	if p.rule == nil {
		return nil
	}
	return p.rule(r)
}

// Drop cuts the connection before the server hears of the call.
func Drop(http.ResponseWriter, *http.Request, http.Handler) { panic(http.ErrAbortHandler) }

// LoseAnswer lets the server do the work, and then cuts the connection.
func LoseAnswer(_ http.ResponseWriter, r *http.Request, server http.Handler) {
	server.ServeHTTP(httptest.NewRecorder(), r)
	panic(http.ErrAbortHandler)
}

// Hang says nothing until the caller gives up.
func Hang(_ http.ResponseWriter, r *http.Request, _ http.Handler) { <-r.Context().Done() }

// Answer replies in the server's place.
func Answer(status int, body string) Fault {
	return func(w http.ResponseWriter, _ *http.Request, _ http.Handler) {
		w.WriteHeader(status)
		_, _ = io.WriteString(w, body)
	}
}

// S3Error replies with an S3 error code.
func S3Error(status int, code string) Fault {
	return Answer(status, fmt.Sprintf("<Error><Code>%s</Code><Message>injected</Message></Error>", code))
}

// OnQuery applies a fault to the calls that have a query parameter.
func OnQuery(parameter string, fault Fault) Rule {
	return func(r *http.Request) Fault {
		if r.URL.Query().Has(parameter) {
			return fault
		}
		return nil
	}
}

// After lets a number of calls pass, and applies a fault to all later ones.
func After(calls int, fault Fault) Rule {
	return func(*http.Request) Fault {
		if calls--; calls < 0 {
			return fault
		}
		return nil
	}
}
