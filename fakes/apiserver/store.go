package apiserver

import (
	"cmp"
	"encoding/json"
	"errors"
	"net/http"
	"reflect"
	"strconv"
	"strings"

	jsonpatch "gopkg.in/evanphx/json-patch.v4"
	apierrors "k8s.io/apimachinery/pkg/api/errors"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/apimachinery/pkg/apis/meta/v1/unstructured"
	"k8s.io/apimachinery/pkg/runtime/schema"
	"k8s.io/apimachinery/pkg/types"
	"k8s.io/apimachinery/pkg/util/uuid"
	"k8s.io/apimachinery/pkg/watch"
)

func keyOf(call Call) Call {
	return Call{Resource: strings.TrimSuffix(call.Resource, "/status"), Namespace: call.Namespace, Name: call.Name}
}

func conflict(key Call) error {
	return apierrors.NewConflict(schema.GroupResource{Resource: key.Resource}, key.Name, errors.New("the object has changed"))
}

// create keeps a status and a UID that come with the object, so that a test can
// set a scene in one call.
func (s *Server) create(call Call, body []byte) (*unstructured.Unstructured, error) {
	object := &unstructured.Unstructured{}
	if err := object.UnmarshalJSON(body); err != nil {
		return nil, err
	}
	call.Name = object.GetName()
	key := keyOf(call)
	if s.objects[key] != nil {
		return nil, apierrors.NewAlreadyExists(schema.GroupResource{Resource: key.Resource}, key.Name)
	}
	object.SetNamespace(key.Namespace)
	object.SetUID(cmp.Or(object.GetUID(), uuid.NewUUID()))
	object.SetCreationTimestamp(metav1.Now())
	object.SetGeneration(1)
	return s.commit(watch.Added, key, object), nil
}

func (s *Server) change(r *http.Request, call Call, body []byte) (*unstructured.Unstructured, error) {
	key := keyOf(call)
	stored := s.objects[key]
	if stored == nil {
		return nil, apierrors.NewNotFound(schema.GroupResource{Resource: key.Resource}, key.Name)
	}
	switch call.Method {
	case http.MethodGet:
		return stored, nil
	case http.MethodDelete:
		return s.delete(key, stored.DeepCopy(), body)
	case http.MethodPatch:
		var err error
		if body, err = patch(stored, types.PatchType(r.Header.Get("Content-Type")), body); err != nil {
			return nil, err
		}
	}
	sent := &unstructured.Unstructured{}
	if err := sent.UnmarshalJSON(body); err != nil {
		return nil, err
	}
	if version := sent.GetResourceVersion(); version != "" && version != stored.GetResourceVersion() {
		return nil, conflict(key)
	}
	next, status := sent, stored.Object["status"]
	if call.Resource != key.Resource {
		next, status = stored.DeepCopy(), sent.Object["status"]
	}
	next.Object["status"] = status
	if !reflect.DeepEqual(next.Object["spec"], stored.Object["spec"]) {
		next.SetGeneration(stored.GetGeneration() + 1)
	}
	if next.GetDeletionTimestamp() != nil && len(next.GetFinalizers()) == 0 {
		return s.commit(watch.Deleted, key, next), nil
	}
	return s.commit(watch.Modified, key, next), nil
}

func patch(stored *unstructured.Unstructured, kind types.PatchType, body []byte) ([]byte, error) {
	document, err := stored.MarshalJSON()
	if err != nil {
		return nil, err
	}
	if kind != types.JSONPatchType {
		return jsonpatch.MergePatch(document, body)
	}
	steps, err := jsonpatch.DecodePatch(body)
	if err != nil {
		return nil, err
	}
	return steps.Apply(document)
}

func (s *Server) delete(key Call, object *unstructured.Unstructured, body []byte) (*unstructured.Unstructured, error) {
	var options metav1.DeleteOptions
	if err := json.Unmarshal(body, &options); err != nil {
		return nil, err
	}
	if must := options.Preconditions; must != nil && (must.UID != nil && *must.UID != object.GetUID() ||
		must.ResourceVersion != nil && *must.ResourceVersion != object.GetResourceVersion()) {
		return nil, conflict(key)
	}
	if len(object.GetFinalizers()) == 0 {
		return s.commit(watch.Deleted, key, object), nil
	}
	object.SetDeletionTimestamp(new(metav1.Now()))
	return s.commit(watch.Modified, key, object), nil
}

// commit stores an object, which nobody changes afterwards.
func (s *Server) commit(kind watch.EventType, key Call, object *unstructured.Unstructured) *unstructured.Unstructured {
	object.SetResourceVersion(strconv.Itoa(len(s.history) + firstVersion))
	s.history = append(s.history, change{Type: kind, Object: object, key: key})
	if s.objects[key] = object; kind == watch.Deleted {
		delete(s.objects, key)
	}
	s.wake.Broadcast()
	return object
}
