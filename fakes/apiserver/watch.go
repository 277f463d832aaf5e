package apiserver

import (
	"context"
	"encoding/json"
	"fmt"
	"net/http"
	"strconv"
	"strings"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/labels"
	"k8s.io/apimachinery/pkg/watch"
)

// firstVersion leaves 1 for a list of nothing, since 0 has a meaning of its own.
const firstVersion = 2

type change struct {
	Type   watch.EventType            `json:"type"`
	Object *unstructured.Unstructured `json:"object"`

	key Call
}

// selects understands label selectors, and one field that must equal a value.
func selects(r *http.Request, call, key Call, object *unstructured.Unstructured) bool {
	selector, err := labels.Parse(r.URL.Query().Get("labelSelector"))
	path, want, _ := strings.Cut(r.URL.Query().Get("fieldSelector"), "=")
	have, _, _ := unstructured.NestedString(object.Object, strings.Split(path, ".")...)
	return key.Resource == call.Resource && (call.Namespace == "" || call.Namespace == key.Namespace) &&
		have == want && err == nil && selector.Matches(labels.Set(object.GetLabels()))
}

func (s *Server) list(r *http.Request, call Call) (json.RawMessage, error) {
	items := []*unstructured.Unstructured{}
	for key, object := range s.objects {
		if selects(r, call, key, object) {
			items = append(items, object)
		}
	}
	encoded, err := json.Marshal(items)
	return fmt.Appendf(nil, `{"metadata":{"resourceVersion":"%d"},"items":%s}`, len(s.history)+firstVersion-1, encoded), err
}

func (s *Server) watch(w http.ResponseWriter, r *http.Request, call Call) error {
	since, err := strconv.Atoi(r.URL.Query().Get("resourceVersion"))
	if err != nil || r.URL.Query().Has("sendInitialEvents") {
		return apierrors.NewBadRequest("list first, and watch from the list's resourceVersion")
	}
	defer context.AfterFunc(r.Context(), func() {
		s.mu.Lock()
		defer s.mu.Unlock()
		s.wake.Broadcast()
	})()
	for next := since - firstVersion + 1; ; next++ {
		_ = http.NewResponseController(w).Flush()
		event, ok := s.await(r.Context(), call.Resource, next)
		if !ok {
			return nil
		}
		if selects(r, call, event.key, event.Object) {
			_ = json.NewEncoder(w).Encode(event)
		}
	}
}

func (s *Server) await(ctx context.Context, resource string, index int) (change, bool) {
	s.mu.Lock()
	defer s.mu.Unlock()
	for ctx.Err() == nil {
		if index < len(s.history) && !s.held[resource] {
			return s.history[index], true
		}
		s.wake.Wait()
	}
	return change{}, false
}
