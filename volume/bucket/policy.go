package bucket

import (
	"context"
	"encoding/json"
	"errors"
	"fmt"
	"slices"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/s3"

	"stowage.dev/stowage/volume"
)

const (
	copySourceKey = "s3:x-amz-copy-source"
	prefixKey     = "s3:prefix"
)

// Anonymous is what a caller with no key may do. The zero value allows nothing.
type Anonymous struct {
	// Read allows listing and downloading.
	Read bool
	// Write allows uploading, which can overwrite, but not deleting.
	Write bool
}

// ParseAnonymous reads a class's anonymousAccess.
func ParseAnonymous(mode string) (Anonymous, error) {
	switch mode {
	case "", "none":
		return Anonymous{}, nil
	case "read":
		return Anonymous{Read: true}, nil
	case "write":
		return Anonymous{Write: true}, nil
	case "read-write":
		return Anonymous{Read: true, Write: true}, nil
	}
	return Anonymous{}, fmt.Errorf("%w: %q is not none, read, write or read-write", volume.ErrInvalid, mode)
}

// SetPolicy makes Stowage's statements in the bucket's policy allow exactly
// mode. It keeps other statements, and writes nothing if there is no change.
func (b *Bucket) SetPolicy(ctx context.Context, mode Anonymous) error {
	err := b.replaceStatements(ctx, append(b.anonymous(mode), b.guards()...))
	if hasCode(err, "MalformedPolicy") {
		// A server that knows that no write has a prefix may refuse the guards.
		err = b.replaceStatements(ctx, b.anonymous(mode))
	}
	if errors.Is(err, errors.ErrUnsupported) && mode == (Anonymous{}) {
		return nil
	}
	return err
}

// ClearPolicy removes Stowage's statements from the bucket's policy.
func (b *Bucket) ClearPolicy(ctx context.Context) error {
	if err := b.replaceStatements(ctx, nil); !errors.Is(err, errors.ErrUnsupported) {
		return err
	}
	return nil
}

func (b *Bucket) anonymous(mode Anonymous) []statement {
	var wanted []statement
	if mode.Read {
		wanted = append(wanted, allow("AnonymousRead", b.wholeARN(), "s3:ListBucket", "s3:GetObject"))
	}
	if mode.Write {
		write := allow("AnonymousWrite", b.objectsARN(), uploads...)
		write.Condition = conditions{"Null": {copySourceKey: {"true"}}}
		wanted = append(wanted, write)
	}
	return wanted
}

// guards close two gaps of SeaweedFS 4.18, and deny nothing that S3 allows. It
// checks a call on the bucket that has a prefix parameter as one on an object,
// and it does not check that a writer may read the source of a copy. They cannot
// go in the user's policy, whose evaluator sees neither.
func (b *Bucket) guards() []statement {
	return []statement{{
		Sid: ownStatement + "NoWriteWithPrefix", Effect: "Deny", Action: objectWrites, Resource: b.objectsARN(),
		// SeaweedFS also runs this through the evaluator of user policies, to which
		// every object has a prefix. The second key, always set elsewhere, keeps it out.
		Condition: conditions{"Null": {prefixKey: {"false"}, "aws:SecureTransport": {"false"}}},
	}, {
		Sid: ownStatement + "NoForeignCopy", Effect: "Deny", Action: uploads, Resource: b.objectsARN(),
		Condition: conditions{
			"StringLike": {"aws:username": {UserPrefix + "*"}},
			"Null":       {copySourceKey: {"false"}},
			"StringNotLike": {
				copySourceKey: {b.name + "/*", "/" + b.name + "/*", b.name + "%2F*", "%2F" + b.name + "%2F*"},
			},
		},
	}}
}

// replaceStatements compares by Sid, since servers rewrite what they are given.
func (b *Bucket) replaceStatements(ctx context.Context, wanted []statement) error {
	others, own, err := b.readPolicy(ctx)
	if err != nil || slices.EqualFunc(own, wanted, func(sid string, s statement) bool { return sid == s.Sid }) {
		return err
	}
	for i := range wanted {
		wanted[i].Principal = "*"
	}
	return failed(b.writePolicy(ctx, others, wanted), "write the policy of bucket %s", b.name)
}

// readPolicy returns the policy less Stowage's statements, and their Sids.
func (b *Bucket) readPolicy(ctx context.Context) (others policy, own []string, err error) {
	others.Version = policyVersion
	answer, err := b.store.s3.GetBucketPolicy(ctx, &s3.GetBucketPolicyInput{Bucket: &b.name})
	if err != nil {
		return others, nil, failed(tolerate(err, "NoSuchBucketPolicy"), "read the policy of bucket %s", b.name)
	}
	if err := json.Unmarshal([]byte(aws.ToString(answer.Policy)), &others); err != nil {
		return others, nil, fmt.Errorf("read the policy of bucket %s: %w", b.name, err)
	}
	others.Statement = slices.DeleteFunc(others.Statement, func(text json.RawMessage) bool {
		var s struct{ Sid string }
		if json.Unmarshal(text, &s) != nil || !strings.HasPrefix(s.Sid, ownStatement) {
			return false
		}
		own = append(own, s.Sid)
		return true
	})
	return others, own, nil
}

func (b *Bucket) writePolicy(ctx context.Context, others policy, own []statement) error {
	if len(others.Statement)+len(own) == 0 {
		_, err := b.store.s3.DeleteBucketPolicy(ctx, &s3.DeleteBucketPolicyInput{Bucket: &b.name})
		return tolerate(err, "NoSuchBucketPolicy")
	}
	text, err := others.with(own)
	if err != nil {
		return err
	}
	_, err = b.store.s3.PutBucketPolicy(ctx, &s3.PutBucketPolicyInput{Bucket: &b.name, Policy: &text})
	return err
}
