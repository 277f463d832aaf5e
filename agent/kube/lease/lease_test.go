package lease

import (
	"context"
	"errors"
	"maps"
	"strings"
	"sync"
	"testing"
	"testing/synctest"
	"time"
)

var (
	terms  = Terms{Duration: 40 * time.Minute, Renew: 20 * time.Minute}
	ours   = Leaser{Holder: "ours", Terms: terms}
	theirs = Leaser{Holder: "theirs", Terms: terms}

	errDown = errors.New("the server is down")
)

// thing is a Resource that fails on demand. The tests run on synctest's clock.
type thing struct {
	mu     sync.Mutex
	labels map[string]string
	writes int
	fault  error
	// forgetful accepts labels and drops them.
	forgetful bool
	// latency delays a write.
	latency time.Duration
}

func (r *thing) Labels(context.Context) (map[string]string, error) {
	r.mu.Lock()
	defer r.mu.Unlock()
	return maps.Clone(r.labels), r.fault
}

func (r *thing) SetLabels(_ context.Context, labels map[string]string) error {
	time.Sleep(r.latency)
	r.mu.Lock()
	defer r.mu.Unlock()
	if r.writes++; r.fault == nil && !r.forgetful {
		r.labels = maps.Clone(labels)
	}
	return r.fault
}

func (r *thing) change(edit func()) {
	r.mu.Lock()
	defer r.mu.Unlock()
	edit()
}

func obtain(t *testing.T, l Leaser, r *thing) Lease {
	t.Helper()
	got, err := l.Obtain(t.Context(), r)
	if err != nil || got.Holder != l.Holder {
		t.Fatalf("%s: got %+v, %v", l.Holder, got, err)
	}
	return got
}

func heldBy(err error) string {
	if held, ok := errors.AsType[*HeldError](err); ok {
		return held.Holder
	}
	return ""
}

func TestRenewsOnlyWhenDue(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r, start := &thing{}, time.Now()
		if got := obtain(t, ours, r); !got.Expiry.Equal(start.Add(40 * time.Minute)) {
			t.Errorf("the lease ends at %s", got.Expiry)
		}
		time.Sleep(19 * time.Minute)
		if obtain(t, ours, r); r.writes != 1 {
			t.Errorf("%d writes with 21 minutes left", r.writes)
		}
		time.Sleep(2 * time.Minute)
		if got := obtain(t, ours, r); r.writes != 2 || time.Until(got.Expiry) != 40*time.Minute {
			t.Errorf("with 19 minutes left: %d writes, and %s to run", r.writes, time.Until(got.Expiry))
		}
	})
}

func TestOthersWaitForExpiry(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		r := &thing{}
		expiry := obtain(t, theirs, r).Expiry
		time.Sleep(time.Until(expiry) - time.Second)
		_, err := ours.Obtain(t.Context(), r)
		if heldBy(err) != "theirs" || !strings.Contains(err.Error(), "theirs until "+expiry.Format(time.RFC3339)) || r.writes != 1 {
			t.Errorf("got %v after %d writes", err, r.writes)
		}
		time.Sleep(time.Second)
		obtain(t, ours, r)
	})
}

func TestOnlyTheHolderReleases(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		other := map[string]string{"team": "blue"}
		r := &thing{labels: maps.Clone(other)}
		obtain(t, theirs, r)
		if err := ours.Release(t.Context(), r); heldBy(err) != "theirs" {
			t.Errorf("a running lease: got %v", err)
		}
		time.Sleep(time.Hour)
		if err := ours.Release(t.Context(), r); err != nil || r.writes != 1 {
			t.Errorf("an expired lease: got %v after %d writes", err, r.writes)
		}
		if err := theirs.Release(t.Context(), r); err != nil || !maps.Equal(r.labels, other) {
			t.Errorf("got %v, and the labels %v", err, r.labels)
		}
	})
}

func TestOneOfTwoRacersWins(t *testing.T) {
	for lag := time.Duration(0); lag < 2*time.Second; lag += 130 * time.Millisecond {
		synctest.Test(t, func(t *testing.T) {
			r := &thing{latency: 900 * time.Millisecond}
			results := make(chan error)
			for i, l := range []Leaser{ours, theirs} {
				go func() {
					time.Sleep(time.Duration(i) * lag)
					_, err := l.Obtain(t.Context(), r)
					results <- err
				}()
			}
			a, b := <-results, <-results
			if (a == nil) == (b == nil) || heldBy(errors.Join(a, b)) != r.labels[HolderLabel] {
				t.Errorf("%s apart: got %v and %v, with the labels %v", lag, a, b, r.labels)
			}
		})
	}
}

func TestSoftObtain(t *testing.T) {
	labels := map[string]string{"team": "blue"}
	got, err := ours.SoftObtain(labels)
	if err != nil || got[HolderLabel] != "ours" || got["team"] != "blue" || len(labels) != 1 {
		t.Errorf("got %v, %v, and the input became %v", got, err, labels)
	}
	if _, err := theirs.SoftObtain(got); heldBy(err) != "ours" {
		t.Errorf("over a running lease: got %v", err)
	}
	got[ExpiryLabel] = "soon"
	if got, err = theirs.SoftObtain(got); err != nil || got[HolderLabel] != "theirs" {
		t.Errorf("over an unreadable expiry: got %v, %v", got, err)
	}
}

func TestNotLeasable(t *testing.T) {
	synctest.Test(t, func(t *testing.T) {
		for name, c := range map[string]struct {
			thing    *thing
			leasable bool
			want     error
		}{
			"no labels":    {&thing{fault: errors.ErrUnsupported}, false, ErrNotLeasable},
			"drops labels": {&thing{forgetful: true}, true, ErrNotLeasable},
			"down":         {&thing{fault: errDown}, false, errDown},
		} {
			down := errors.Is(c.want, errDown)
			if got, err := Leasable(t.Context(), c.thing); got != c.leasable || (err != nil) != down {
				t.Errorf("%s: Leasable gave %t, %v", name, got, err)
			}
			if _, err := ours.Obtain(t.Context(), c.thing); !errors.Is(err, c.want) || errors.Is(err, ErrNotLeasable) == down {
				t.Errorf("%s: Obtain gave %v", name, err)
			}
		}
	})
}

func TestHold(t *testing.T) {
	usurp := func(r *thing) { r.labels, _ = theirs.SoftObtain(nil) }
	for name, c := range map[string]struct {
		// upset happens ten minutes into three hours of work.
		upset     func(*thing)
		stoppedBy time.Duration
		is        func(error) bool
	}{
		"undisturbed": {func(*thing) {}, 3*time.Hour + time.Minute, func(err error) bool { return err == nil }},
		"usurped":     {usurp, 11 * time.Minute, func(err error) bool { return heldBy(err) == "theirs" }},
		"cut off":     {func(r *thing) { r.fault = errDown }, 40 * time.Minute, func(err error) bool { return errors.Is(err, ErrExpired) }},
	} {
		synctest.Test(t, func(t *testing.T) {
			r, start := &thing{}, time.Now()
			time.AfterFunc(10*time.Minute, func() { r.change(func() { c.upset(r) }) })
			err := ours.Hold(t.Context(), r, func(ctx context.Context) error { return sleep(ctx, 3*time.Hour) })
			if !c.is(err) || time.Since(start) > c.stoppedBy {
				t.Errorf("%s: got %v after %s", name, err, time.Since(start))
			}
		})
	}
}

func TestTerms(t *testing.T) {
	for given, valid := range map[Terms]bool{
		terms: true, {4 * time.Second, 3 * time.Second}: true,
		{}: false, {time.Hour, time.Hour}: false, {time.Minute, time.Hour}: false, {time.Hour, time.Second}: false,
	} {
		if err := given.Validate(); (err == nil) != valid {
			t.Errorf("%+v: got %v", given, err)
		}
	}
}
