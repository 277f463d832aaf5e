package seaweed

import (
	"context"
	"errors"
	"fmt"
	"io"
	"net/http"
	"strings"

	"github.com/aws/aws-sdk-go-v2/aws"
	"github.com/aws/aws-sdk-go-v2/service/iam"
	"github.com/aws/aws-sdk-go-v2/service/s3"
	smithyhttp "github.com/aws/smithy-go/transport/http"
	"golang.org/x/sync/errgroup"
)

// Denied reports whether the server refused a call for want of permission.
func Denied(err error) bool {
	response, ok := errors.AsType[*smithyhttp.ResponseError](err)
	return ok && response.HTTPStatusCode() == http.StatusForbidden
}

// Put writes an object.
func (c Client) Put(ctx context.Context, bucket, key, content string) error {
	_, err := c.PutObject(ctx, &s3.PutObjectInput{Bucket: &bucket, Key: &key, Body: strings.NewReader(content)})
	return err
}

// Get reads an object.
func (c Client) Get(ctx context.Context, bucket, key string) (string, error) {
	object, err := c.GetObject(ctx, &s3.GetObjectInput{Bucket: &bucket, Key: &key})
	if err != nil {
		return "", err
	}
	content, err := io.ReadAll(object.Body)
	return string(content), errors.Join(err, object.Body.Close())
}

// Fill writes count small objects, all different, into a few folders.
func (c Client) Fill(ctx context.Context, bucket string, count int) error {
	group, ctx := errgroup.WithContext(ctx)
	group.SetLimit(8)
	for i := range count {
		group.Go(func() error { return c.Put(ctx, bucket, fmt.Sprintf("folder-%d/%d", i%7, i), fmt.Sprint("object ", i)) })
	}
	return group.Wait()
}

// ETags returns the ETag of each key in a bucket.
func (c Client) ETags(ctx context.Context, bucket string) (map[string]string, error) {
	tags := map[string]string{}
	for pages := s3.NewListObjectsV2Paginator(c, &s3.ListObjectsV2Input{Bucket: &bucket}); pages.HasMorePages(); {
		page, err := pages.NextPage(ctx)
		if err != nil {
			return nil, err
		}
		for _, object := range page.Contents {
			tags[aws.ToString(object.Key)] = aws.ToString(object.ETag)
		}
	}
	return tags, nil
}

// Buckets returns the names of the server's buckets.
func (c Client) Buckets(ctx context.Context) ([]string, error) {
	answer, err := c.ListBuckets(ctx, &s3.ListBucketsInput{})
	if err != nil {
		return nil, err
	}
	var names []string
	for _, bucket := range answer.Buckets {
		names = append(names, aws.ToString(bucket.Name))
	}
	return names, nil
}

// Identities returns the names of the server's IAM users and managed policies.
func (c Client) Identities(ctx context.Context) ([]string, error) {
	users, err := c.IAM.ListUsers(ctx, &iam.ListUsersInput{})
	if err != nil {
		return nil, err
	}
	policies, err := c.IAM.ListPolicies(ctx, &iam.ListPoliciesInput{})
	if err != nil {
		return nil, err
	}
	var names []string
	for _, user := range users.Users {
		names = append(names, aws.ToString(user.UserName))
	}
	for _, policy := range policies.Policies {
		names = append(names, aws.ToString(policy.PolicyName))
	}
	return names, nil
}

// Rights says what a client may do to a bucket's objects.
type Rights struct{ List, Read, Write, Delete bool }

// Rights tries each, reading the object named existing. Any failure but a denial is an error.
func (c Client) Rights(ctx context.Context, bucket, existing string) (Rights, error) {
	var faults []error
	allowed := func(err error) bool {
		if !Denied(err) {
			faults = append(faults, err)
		}
		return err == nil
	}
	_, list := c.ListObjectsV2(ctx, &s3.ListObjectsV2Input{Bucket: &bucket, Prefix: aws.String(existing[:1])})
	_, read := c.Get(ctx, bucket, existing)
	write := c.Put(ctx, bucket, "trial", "trial")
	_, remove := c.DeleteObject(ctx, &s3.DeleteObjectInput{Bucket: &bucket, Key: aws.String("trial")})
	rights := Rights{List: allowed(list), Read: allowed(read), Write: allowed(write), Delete: allowed(remove)}
	return rights, errors.Join(faults...)
}
