package bucket

import (
	"encoding/json"
	"fmt"
)

const (
	policyVersion = "2012-10-17"
	// ownStatement begins the Sid of each statement written here.
	ownStatement = "Stowage"

	// SeaweedFS 4.18 does not check that a writer may read the source of a copy,
	// so writing is allowed only with no source, or with one in the same bucket.
	copySourceKey = "s3:x-amz-copy-source"
	// It also checks a call on the bucket that has a prefix parameter as one on an
	// object. No write of an object has that parameter, so none is allowed with it.
	prefixKey = "s3:prefix"
)

// policy is a policy document. Statements stay raw so that other people's survive.
type policy struct {
	Version   string
	ID        string `json:"Id,omitempty"`
	Statement statements
}

// statements also reads the single statement that may stand for a list.
type statements []json.RawMessage

func (s *statements) UnmarshalJSON(text []byte) error {
	if len(text) > 0 && text[0] == '{' {
		*s = statements{append(json.RawMessage(nil), text...)}
		return nil
	}
	return json.Unmarshal(text, (*[]json.RawMessage)(s))
}

type statement struct {
	Sid       string
	Effect    string
	Principal string `json:",omitempty"`
	Action    []string
	Resource  []string
	Condition conditions `json:",omitempty"`
}

// conditions maps an operator and a key to values.
type conditions map[string]map[string][]string

func allow(sid string, resources []string, when conditions, actions ...string) statement {
	return statement{Sid: ownStatement + sid, Effect: "Allow", Action: actions, Resource: resources, Condition: when}
}

// without is met by a request that has none of the keys.
func without(keys ...string) conditions {
	absent := map[string][]string{}
	for _, key := range keys {
		absent[key] = []string{"true"}
	}
	return conditions{"Null": absent}
}

func (p policy) with(added []statement) (string, error) {
	p.Statement = append(statements(nil), p.Statement...)
	for _, s := range added {
		text, err := json.Marshal(s)
		if err != nil {
			return "", fmt.Errorf("encode statement %s: %w", s.Sid, err)
		}
		p.Statement = append(p.Statement, text)
	}
	text, err := json.Marshal(p)
	return string(text), err
}

func (b *Bucket) objectsARN() []string { return []string{"arn:aws:s3:::" + b.name + "/*"} }

// wholeARN names the bucket and its objects. Servers differ on which of the two
// a listing with a prefix, or a deletion of many keys, is checked against.
func (b *Bucket) wholeARN() []string { return append(b.objectsARN(), "arn:aws:s3:::"+b.name) }

// tenantPolicy allows everything on objects, and nothing on the bucket's tags,
// policy or other settings.
func (b *Bucket) tenantPolicy() (string, error) {
	withinBucket := without(prefixKey)
	withinBucket["StringLike"] = map[string][]string{
		copySourceKey: {b.name + "/*", "/" + b.name + "/*", b.name + "%2F*", "%2F" + b.name + "%2F*"},
	}
	return policy{Version: policyVersion}.with([]statement{
		allow("List", b.wholeARN(), nil,
			"s3:ListBucket", "s3:ListBucketVersions", "s3:ListBucketMultipartUploads", "s3:GetBucketLocation"),
		allow("Read", b.objectsARN(), without(prefixKey),
			"s3:GetObject", "s3:GetObjectVersion", "s3:GetObjectAttributes", "s3:GetObjectTagging",
			"s3:ListMultipartUploadParts"),
		allow("Write", b.objectsARN(), without(prefixKey, copySourceKey),
			"s3:PutObject", "s3:AbortMultipartUpload", "s3:PutObjectTagging", "s3:DeleteObjectTagging"),
		allow("Copy", b.objectsARN(), withinBucket, "s3:PutObject", "s3:PutObjectTagging"),
		allow("Delete", b.wholeARN(), without(prefixKey), "s3:DeleteObject", "s3:DeleteObjectVersion"),
	})
}
