package bucket_test

import (
	"context"
	"fmt"
	"net/http"
	"net/http/httptest"
	"strings"
	"sync/atomic"
	"testing"
	"time"

	"k8s.io/apimachinery/pkg/util/wait"

	"stowage.dev/stowage/fakes/flakyhttp"
	"stowage.dev/stowage/fakes/seaweed"
	"stowage.dev/stowage/volume/bucket"
)

const partSize = 5 << 20

// TestSeaweedFS shares one real server among the tests, as it takes seconds to start.
func TestSeaweedFS(t *testing.T) {
	endpoint := seaweed.Start(t)
	for name, test := range map[string]func(*rig){
		"CreateTwice":                 testCreateTwice,
		"Labels":                      testLabels,
		"ErrorsReadTheSame":           testErrorsReadTheSame,
		"OnlyTheServerSaysMissing":    testOnlyTheServerSaysMissing,
		"OwnCA":                       testOwnCA,
		"NoRedirect":                  testNoRedirect,
		"AnonymousModes":              testAnonymousModes,
		"ForeignStatementsSurvive":    testForeignStatementsSurvive,
		"StrictPolicyServer":          testStrictPolicyServer,
		"KeyReachesOnlyItsObjects":    testKeyReachesOnlyItsObjects,
		"GrantAndRevokeSurviveFaults": testGrantAndRevokeSurviveFaults,
		"CopyKeepsMetadata":           testCopyKeepsMetadata,
		"CopyResumes":                 testCopyResumes,
		"CopySkipsOnlyDeletedObjects": testCopySkipsOnlyDeletedObjects,
		"CopyNeverMixesVersions":      testCopyNeverMixesVersions,
		"EmptyLeavesNothing":          testEmptyLeavesNothing,
		"EmptyReportsFailedKeys":      testEmptyReportsFailedKeys,
	} {
		t.Run(name, func(t *testing.T) {
			t.Parallel()
			test(newRig(t, endpoint))
		})
	}
}

// rig is a Store that reaches the server through a proxy of its own, and a
// client that reaches it directly.
type rig struct {
	*testing.T
	ctx      context.Context
	endpoint string
	admin    seaweed.Client
	proxy    *flakyhttp.Proxy
	config   bucket.Config
	store    *bucket.Store
}

var (
	transport = &http.Transport{MaxIdleConnsPerHost: 16}
	serial    atomic.Int64
)

func newRig(t *testing.T, endpoint string) *rig {
	proxy := flakyhttp.New(strings.TrimPrefix(endpoint, "http://"), transport)
	front := httptest.NewServer(proxy)
	t.Cleanup(front.Close)
	config := bucket.Config{
		Endpoint: front.URL, Region: seaweed.Region, Key: bucket.Key{ID: seaweed.AdminID, Secret: seaweed.AdminSecret},
	}
	return &rig{
		T: t, ctx: t.Context(), endpoint: endpoint, admin: seaweed.Admin(endpoint, transport), proxy: proxy,
		config: config, store: bucket.Open(config, bucket.Tuning{PartSize: partSize}),
	}
}

func (r *rig) ok(err error) {
	r.Helper()
	if err != nil {
		r.Fatal(err)
	}
}

func must[T any](value T, err error) func(*rig) T {
	return func(r *rig) T {
		r.Helper()
		r.ok(err)
		return value
	}
}

func errorOf[T any](_ T, err error) error { return err }

func uniqueName() string { return fmt.Sprint("test-", serial.Add(1)) }

// create makes a bucket that holds the given keys, each with itself as content.
func (r *rig) create(keys ...string) *bucket.Bucket {
	r.Helper()
	b := must(r.store.Bucket(uniqueName()))(r)
	r.ok(b.Create(r.ctx))
	for _, key := range keys {
		r.ok(r.admin.Put(r.ctx, b.Name(), key, key))
	}
	return b
}

func (r *rig) as(key bucket.Key) seaweed.Client {
	return seaweed.Connect(r.endpoint, transport, key.ID, key.Secret)
}

// rightsBecome waits for a change of rights, which the server applies in the background.
func (r *rig) rightsBecome(client seaweed.Client, b *bucket.Bucket, want seaweed.Rights) {
	r.Helper()
	var got seaweed.Rights
	err := wait.PollUntilContextTimeout(r.ctx, 50*time.Millisecond, time.Minute, true, func(context.Context) (done bool, err error) {
		got, err = client.Rights(r.ctx, b.Name(), "object")
		return got == want, err
	})
	if err != nil {
		r.Fatalf("the rights are %+v, want %+v: %v", got, want, err)
	}
}
