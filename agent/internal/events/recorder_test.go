package events

import (
	"slices"
	"testing"
	"testing/synctest"
	"time"

	corev1 "k8s.io/api/core/v1"
	metav1 "k8s.io/apimachinery/pkg/apis/meta/v1"
	"k8s.io/client-go/tools/record"
)

func TestOnlyNewsIsSent(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		sink := record.NewFakeRecorder(10)
		r := Wrap(sink)
		pod, namesake := &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "1"}}, &corev1.Pod{ObjectMeta: metav1.ObjectMeta{UID: "2"}}
		var sent []bool
		warn := func(about Object, message string) {
			before := len(sink.Events)
			r.Warn(about, "Reason", message)
			sent = append(sent, len(sink.Events) > before)
		}
		warn(pod, "full")
		warn(pod, "full")
		warn(namesake, "full")
		warn(pod, "offline")
		r.Forget(pod, "Reason")
		warn(pod, "offline")
		time.Sleep(Repeat + time.Second)
		warn(pod, "offline")
		if want := []bool{true, false, true, true, true, true}; !slices.Equal(sent, want) {
			t.Errorf("sent %v, want %v", sent, want)
		}
	})
}
