package loop

import (
	"context"
	"errors"
	"slices"
	"testing"
	"testing/synctest"
	"time"
)

func TestRetries(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		failure := errors.New("failed")
		results := []error{failure, failure, RetryIn(time.Hour), failure, nil}
		start := time.Now()
		var passes []time.Duration
		l := New("test", 1, func(context.Context, string) error {
			passes = append(passes, time.Since(start))
			return results[len(passes)-1]
		})
		l.Add("key")
		ctx, cancel := context.WithTimeout(t.Context(), 24*time.Hour)
		defer cancel()
		l.Run(ctx)
		want := []time.Duration{0, firstRetry, 3 * firstRetry, time.Hour + 3*firstRetry, time.Hour + 4*firstRetry}
		if !slices.Equal(passes, want) {
			t.Errorf("passes at %v, want %v", passes, want)
		}
	})
}

func TestStuckPassesAreBoundedInNumberAndTime(t *testing.T) {
	for workers, want := range map[int]time.Duration{0: DefaultTimeout, 2: 2 * DefaultTimeout, 1: 4 * DefaultTimeout} {
		synctest.Test(t, func(t *testing.T) {
			ended := make(chan string)
			l := New("test", workers, func(ctx context.Context, key string) error {
				<-ctx.Done()
				ended <- key
				return nil
			})
			keys := []string{"a", "b", "c", "d"}
			for _, key := range keys {
				l.Add(key)
			}
			start := time.Now()
			go l.Run(t.Context())
			for range keys {
				<-ended
			}
			if took := time.Since(start); took != want {
				t.Errorf("%d workers took %s, want %s", workers, took, want)
			}
		})
	}
}
