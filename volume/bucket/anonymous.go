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

// SetAnonymous makes Stowage's statements in the bucket's policy allow exactly
// mode. It keeps other statements, and writes nothing if there is no change.
func (b *Bucket) SetAnonymous(ctx context.Context, mode Anonymous) error {
	others, own, err := b.readPolicy(ctx)
	if errors.Is(err, errors.ErrUnsupported) && mode == (Anonymous{}) {
		return nil
	}
	if err != nil {
		return err
	}
	wanted := b.anonymousStatements(mode, prefixKey, copySourceKey)
	if slices.EqualFunc(own, wanted, func(sid string, s statement) bool { return sid == s.Sid }) {
		return nil
	}
	err = b.writePolicy(ctx, others, wanted)
	if hasCode(err, "MalformedPolicy") {
		// A server that knows that a write has no prefix may refuse the condition.
		err = b.writePolicy(ctx, others, b.anonymousStatements(mode, copySourceKey))
	}
	return failed(err, "write the policy of bucket %s", b.name)
}

func (b *Bucket) anonymousStatements(mode Anonymous, absentFromWrites ...string) []statement {
	var wanted []statement
	if mode.Read {
		wanted = append(wanted, allow("AnonymousRead", b.wholeARN(), nil, "s3:ListBucket", "s3:GetObject"))
	}
	if mode.Write {
		wanted = append(wanted, allow("AnonymousWrite", b.objectsARN(), without(absentFromWrites...), "s3:PutObject"))
	}
	for i := range wanted {
		wanted[i].Principal = "*"
	}
	return wanted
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
