package bucket

import (
	"context"
	"fmt"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/aws/arn"
	"github.com/aws/aws-sdk-go-v2/service/iam"
)

// UserPrefix must begin the name of every user that is granted a bucket.
const UserPrefix = "ba-"

const (
	entityExists  = "EntityAlreadyExists"
	entityMissing = "NoSuchEntity"
)

// Grant gives an IAM user of its own the bucket's objects, and returns the
// user's only key. That is known if the server still has it; a new one otherwise.
func (b *Bucket) Grant(ctx context.Context, user string, known Key) (Key, error) {
	s := b.store
	if _, err := s.iam.CreateUser(ctx, &iam.CreateUserInput{UserName: &user}); tolerate(err, entityExists) != nil {
		return Key{}, failed(err, "create IAM user %s", user)
	}
	if err := b.attachPolicy(ctx, user); err != nil {
		return Key{}, failed(err, "attach a policy to IAM user %s", user)
	}
	// A secret is told only once, so a key whose answer was lost is of no use.
	kept, err := s.deleteKeys(ctx, user, known.ID)
	if err != nil {
		return Key{}, failed(err, "delete the stale keys of IAM user %s", user)
	}
	if kept {
		return known, nil
	}
	created, err := s.iam.CreateAccessKey(ctx, &iam.CreateAccessKeyInput{UserName: &user},
		func(o *iam.Options) { o.Retryer = aws.NopRetryer{} })
	if err != nil {
		return Key{}, failed(err, "create a key for IAM user %s", user)
	}
	if created.AccessKey == nil || aws.ToString(created.AccessKey.SecretAccessKey) == "" {
		return Key{}, fmt.Errorf("create a key for IAM user %s: the server's answer holds none", user)
	}
	return Key{ID: aws.ToString(created.AccessKey.AccessKeyId), Secret: *created.AccessKey.SecretAccessKey}, nil
}

// attachPolicy uses a managed policy. SeaweedFS widens an inline one to read and
// write on the whole bucket, with which a tenant could rewrite the bucket's policy.
func (b *Bucket) attachPolicy(ctx context.Context, user string) error {
	document, err := b.tenantPolicy()
	if err != nil {
		return err
	}
	policyARN, err := b.store.policyARN(ctx, user)
	if err != nil {
		return err
	}
	_, err = b.store.iam.CreatePolicy(ctx, &iam.CreatePolicyInput{PolicyName: &user, PolicyDocument: &document})
	if tolerate(err, entityExists) != nil {
		return err
	}
	_, err = b.store.iam.AttachUserPolicy(ctx, &iam.AttachUserPolicyInput{UserName: &user, PolicyArn: &policyARN})
	return err
}

// tenantPolicy allows everything on objects, and nothing on the bucket's tags,
// policy or other settings.
func (b *Bucket) tenantPolicy() (string, error) {
	return policy{Version: policyVersion}.with([]statement{
		allow("List", b.wholeARN(),
			"s3:ListBucket", "s3:ListBucketVersions", "s3:ListBucketMultipartUploads", "s3:GetBucketLocation"),
		allow("Read", b.objectsARN(),
			"s3:GetObject", "s3:GetObjectVersion", "s3:GetObjectAttributes", "s3:GetObjectTagging"),
		allow("Write", b.objectsARN(), objectWrites...),
		allow("DeleteMany", b.wholeARN(), "s3:DeleteObject"),
	})
}

// Revoke deletes what Grant made for a user, keys first. The user goes last, so
// a missing one means that nothing is left.
func (s *Store) Revoke(ctx context.Context, user string) error {
	policyARN, err := s.policyARN(ctx, user)
	if err != nil {
		return failed(tolerate(err, entityMissing), "look up IAM user %s", user)
	}
	if _, err := s.deleteKeys(ctx, user, ""); err != nil {
		return failed(err, "delete the keys of IAM user %s", user)
	}
	_, err = s.iam.DetachUserPolicy(ctx, &iam.DetachUserPolicyInput{UserName: &user, PolicyArn: &policyARN})
	if tolerate(err, entityMissing) != nil {
		return failed(err, "detach the policy of IAM user %s", user)
	}
	if _, err := s.iam.DeletePolicy(ctx, &iam.DeletePolicyInput{PolicyArn: &policyARN}); tolerate(err, entityMissing) != nil {
		return failed(err, "delete the policy of IAM user %s", user)
	}
	_, err = s.iam.DeleteUser(ctx, &iam.DeleteUserInput{UserName: &user})
	return failed(tolerate(err, entityMissing), "delete IAM user %s", user)
}

// policyARN returns the ARN of the policy named after a user, in the user's
// account. A server without accounts gives its users no ARN.
func (s *Store) policyARN(ctx context.Context, user string) (string, error) {
	answer, err := s.iam.GetUser(ctx, &iam.GetUserInput{UserName: &user})
	if err != nil {
		return "", err
	}
	name := arn.ARN{Partition: "aws", Service: "iam"}
	if answer.User != nil {
		if parsed, err := arn.Parse(aws.ToString(answer.User.Arn)); err == nil {
			name = parsed
		}
	}
	name.Resource = "policy/" + user
	return name.String(), nil
}

// deleteKeys deletes all of a user's keys but one, and reports whether it saw that one.
func (s *Store) deleteKeys(ctx context.Context, user, keep string) (kept bool, err error) {
	listed, err := s.iam.ListAccessKeys(ctx, &iam.ListAccessKeysInput{UserName: &user})
	if err != nil {
		return false, err
	}
	for _, key := range listed.AccessKeyMetadata {
		if keep != "" && aws.ToString(key.AccessKeyId) == keep {
			kept = true
			continue
		}
		_, err := s.iam.DeleteAccessKey(ctx, &iam.DeleteAccessKeyInput{UserName: &user, AccessKeyId: key.AccessKeyId})
		if tolerate(err, entityMissing) != nil {
			return false, err
		}
	}
	return kept, nil
}
