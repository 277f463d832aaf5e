// Package apiserver is an API server in memory, for what a real one cannot be made
// to do on demand: fail one call, or let its watches fall behind. It stores any
// resource, and runs no controllers and no admission.
package apiserver

import (
	"context"
	"encoding/json"
	"errors"
	"io"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync"
	"testing"
	"time"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime"
	"k8s.io/apimachinery/pkg/util/wait"
	"k8s.io/client-go/rest"
)

// Call is one request. Resource includes the subresource, as in "volumes/status".
type Call struct{ Method, Resource, Namespace, Name string }

// Server is the API server.
type Server struct {
	url string

	mu      sync.Mutex
	wake    *sync.Cond
	objects map[Call]*unstructured.Unstructured
	// history holds every change, in the order of their resourceVersions.
	history []change
	held    map[string]bool
	fault   func(Call) error
	calls   []Call
}

// Start returns a server that runs until the test ends.
func Start(t testing.TB) *Server {
	s := &Server{objects: map[Call]*unstructured.Unstructured{}, held: map[string]bool{}}
	s.wake = sync.NewCond(&s.mu)
	listener := httptest.NewServer(s)
	t.Cleanup(func() {
		listener.CloseClientConnections()
		listener.Close()
	})
	s.url = listener.URL
	return s
}

// Config reaches the server.
func (s *Server) Config() *rest.Config {
	return &rest.Config{Host: s.url, QPS: -1, ContentConfig: rest.ContentConfig{ContentType: runtime.ContentTypeJSON}}
}

// Fail makes each call for which fault returns an error fail with it.
func (s *Server) Fail(fault func(Call) error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.fault = fault
}

// Hold keeps changes to a resource from its watchers until release is called.
func (s *Server) Hold(resource string) (release func()) {
	set := func(held bool) {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.held[resource] = held
		s.wake.Broadcast()
	}
	set(true)
	return func() { set(false) }
}

// Count returns how many calls so far had the method and resource.
func (s *Server) Count(method, resource string) int {
	s.mu.Lock()
	defer s.mu.Unlock()
	count := 0
	for _, call := range s.calls {
		if call.Method == method && call.Resource == resource {
			count++
		}
	}
	return count
}

// Eventually fails the test unless the condition comes true.
func Eventually(t testing.TB, what string, condition func() bool) {
	t.Helper()
	if wait.PollUntilContextTimeout(t.Context(), 5*time.Millisecond, time.Minute, true,
		func(context.Context) (bool, error) { return condition(), nil }) != nil {
		t.Fatalf("timed out waiting until %s", what)
	}
}

func (s *Server) ServeHTTP(w http.ResponseWriter, r *http.Request) {
	call := parse(r)
	w.Header().Set("Content-Type", runtime.ContentTypeJSON)
	body, err := io.ReadAll(r.Body)
	if err == nil && r.URL.Query().Get("watch") == "true" {
		if err = s.watch(w, r, call); err == nil {
			return
		}
	}
	var answer json.Marshaler
	if err == nil {
		answer, err = s.serve(r, call, body)
	}
	if err == nil {
		_ = json.NewEncoder(w).Encode(answer)
		return
	}
	failure := apierrors.NewInternalError(err)
	errors.As(err, &failure)
	status := failure.Status()
	status.APIVersion, status.Kind = "v1", "Status"
	w.WriteHeader(int(status.Code))
	_ = json.NewEncoder(w).Encode(status)
}

func (s *Server) serve(r *http.Request, call Call, body []byte) (json.Marshaler, error) {
	s.mu.Lock()
	defer s.mu.Unlock()
	s.calls = append(s.calls, call)
	if s.fault != nil {
		if err := s.fault(call); err != nil {
			return nil, err
		}
	}
	switch {
	case call.Method == http.MethodPost:
		return s.create(call, body)
	case call.Name == "":
		return s.list(r, call)
	}
	return s.change(r, call, body)
}

func parse(r *http.Request) Call {
	parts := strings.Split(strings.Trim(r.URL.Path, "/"), "/")
	if parts[0] == "apis" {
		parts = parts[1:]
	}
	parts = parts[min(2, len(parts)):]
	call := Call{Method: r.Method}
	if len(parts) > 2 && parts[0] == "namespaces" {
		call.Namespace, parts = parts[1], parts[2:]
	}
	parts = append(parts, "", "", "")
	call.Resource, call.Name = strings.TrimSuffix(parts[0]+"/"+parts[2], "/"), parts[1]
	return call
}
