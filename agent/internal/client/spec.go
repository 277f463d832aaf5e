package client

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"maps"

	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/types"

	"stowage.dev/stowage/agent/api/v1alpha1"
)

// ChangeVolume writes the spec, labels and annotations of changed, provided that
// those of the live Volume are still as in read. Unlike an update, it cannot be
// starved by a node that writes its progress to the status every second.
func (s *Set) ChangeVolume(ctx context.Context, read, changed *v1alpha1.Volume) (*v1alpha1.Volume, error) {
	patch, err := json.Marshal([]json.RawMessage{
		operation("test", "/metadata/uid", read.UID),
		operation("test", "/metadata/generation", read.Generation),
		// An absent map tests equal to null.
		operation("test", "/metadata/labels", read.Labels),
		operation("test", "/metadata/annotations", read.Annotations),
		operation("add", "/metadata/labels", changed.Labels),
		operation("add", "/metadata/annotations", changed.Annotations),
		operation("add", "/spec", changed.Spec),
	})
	if err != nil {
		return nil, err
	}
	written, err := s.Volumes().Patch(ctx, read.Name, types.JSONPatchType, patch, metav1.PatchOptions{})
	if !apierrors.IsInvalid(err) {
		return written, err
	}
	// The API server gives a test that fails the same status as a bad spec.
	live, rereadErr := s.Volumes().Get(ctx, read.Name, metav1.GetOptions{})
	if rereadErr != nil {
		return nil, rereadErr
	}
	if live.UID == read.UID && live.Generation == read.Generation &&
		maps.Equal(live.Labels, read.Labels) && maps.Equal(live.Annotations, read.Annotations) {
		return nil, err
	}
	return nil, apierrors.NewConflict(v1alpha1.GroupVersion.WithResource("volumes").GroupResource(), read.Name,
		errors.New("it has changed since it was read"))
}

func operation[T any](op, path string, value T) json.RawMessage {
	// Nothing in a Volume can fail to encode.
	encoded, _ := json.Marshal(value)
	return fmt.Appendf(nil, `{"op":%q,"path":%q,"value":%s}`, op, path, encoded)
}
