package cluster

import (
	"fmt"
	"time"

	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stowage.dev/stowage/agent/api/v1alpha1"
	"stowage.dev/stowage/agent/internal/events"
	"stowage.dev/stowage/agent/internal/loop"
)

const (
	// patience is how long a node may be silent before the user is told.
	patience = 20 * time.Second
	// remembered bounds the memory spent on requests that await an answer.
	remembered = 4096
)

// Request is one generation of an object that a node has to answer.
type Request struct {
	Object metav1.Object
	Node   string
	Answer v1alpha1.Outcome
}

// Asked returns the request that a Volume is.
func Asked(v *v1alpha1.Volume) Request { return Request{v, v.Spec.Node, v.Status.Outcome} }

// AskedSnapshot returns the request that a Snapshot is.
func AskedSnapshot(s *v1alpha1.Snapshot) Request { return Request{s, s.Spec.Node, s.Status.Outcome} }

type generation struct {
	object types.UID
	number int64
}

// Since returns how long ago it was first called for this generation of an object.
func (s *State) Since(object metav1.Object) time.Duration {
	key := generation{object.GetUID(), object.GetGeneration()}
	first, _ := s.asked.Get(key)
	if since, known := first.(time.Time); known {
		return time.Since(since)
	}
	s.asked.Add(key, time.Now())
	return 0
}

// Delay says why a node has not met a request, or "" if there is nothing to tell
// yet. Its error makes a loop look again when there may be.
func (s *State) Delay(request Request) (string, error) {
	if request.Answer.ObservedGeneration == request.Object.GetGeneration() {
		if request.Answer.Message == "" {
			return "", nil
		}
		return fmt.Sprintf("node %s: %s", request.Node, request.Answer.Message), loop.RetryIn(events.Repeat)
	}
	if left := patience - s.Since(request.Object); left > 0 {
		return "", loop.RetryIn(left)
	}
	return fmt.Sprintf("node %s has not answered yet; it may be copying data, or its stowage-node pod may be down "+
		"('stowage forget' clears a node that is gone for good)", request.Node), loop.RetryIn(events.Repeat)
}

// Await is Delay with the cause sent as a warning about subject.
func (s *State) Await(subject events.Object, reason string, request Request) error {
	cause, again := s.Delay(request)
	if cause != "" {
		s.Events.Warn(subject, reason, cause)
	}
	return again
}
