package bucket

import (
	"fmt"
	"maps"
	"slices"
	"strings"

	"k8s.io/apimachinery/pkg/util/validation"
	cosi "sigs.k8s.io/container-object-storage-interface/client/apis/objectstorage/v1alpha1"

	"stowage.dev/stowage/volume/bucket"
)

const (
	storeParameter      = "store"
	anonymousParameter  = "anonymousAccess"
	namespacesParameter = "allowedNamespaces"
	unleasedParameter   = "allowUnleased"
)

// parameters are those of a BucketClass, or a Bucket's copy of them.
type parameters struct {
	store         string
	anonymous     bucket.Anonymous
	allowUnleased bool
}

// parseParameters refuses with a message that begins with where they came from.
func parseParameters(where string, values map[string]string) (parameters, error) {
	if err := onlyKnown(where, values, storeParameter, anonymousParameter, namespacesParameter, unleasedParameter); err != nil {
		return parameters{}, err
	}
	p := parameters{store: values[storeParameter], allowUnleased: values[unleasedParameter] == "true"}
	if len(validation.IsDNS1123Subdomain(p.store)) > 0 {
		return p, refuse("%s: parameter %s must be the name of a Secret in Stowage's namespace, not %q",
			where, storeParameter, p.store)
	}
	if !slices.Contains([]string{"", "true", "false"}, values[unleasedParameter]) {
		return p, refuse("%s: parameter %s must be true or false, not %q", where, unleasedParameter, values[unleasedParameter])
	}
	var err error
	if p.anonymous, err = bucket.ParseAnonymous(values[anonymousParameter]); err != nil {
		return p, refuse("%s: parameter %s: %v", where, anonymousParameter, err)
	}
	return p, nil
}

func onlyKnown(where string, values map[string]string, known ...string) error {
	for _, key := range slices.Sorted(maps.Keys(values)) {
		if !slices.Contains(known, key) {
			return refuse("%s: unknown parameter %q; it takes %s", where, key, strings.Join(known, ", "))
		}
	}
	return nil
}

// checkNamespace refuses a namespace that the parameters leave out. A list with
// no valid name in it allows none, so that a typing error opens nothing.
func checkNamespace(where string, values map[string]string, namespace string) error {
	list := strings.TrimSpace(values[namespacesParameter])
	if list == "" {
		return nil
	}
	for name := range strings.SplitSeq(list, ",") {
		if strings.TrimSpace(name) == namespace {
			return nil
		}
	}
	return refuse("%s does not allow namespace %s; an administrator can add it to the comma-separated %s",
		where, namespace, namespacesParameter)
}

func checkProtocols(protocols ...cosi.Protocol) error {
	for _, protocol := range protocols {
		if protocol != "" && !strings.EqualFold(string(protocol), string(cosi.ProtocolS3)) {
			return refuse("protocol %q is not served; ask for S3 only", protocol)
		}
	}
	return nil
}

// checkClass says whether a class can serve a claim.
func checkClass(class *cosi.BucketClass, claim *cosi.BucketClaim) error {
	where := describe("BucketClass", class.Name)
	if policy := class.DeletionPolicy; policy != cosi.DeletionPolicyDelete && policy != cosi.DeletionPolicyRetain {
		return refuse("%s: deletionPolicy must be Delete or Retain, not %q", where, policy)
	}
	if _, err := parseParameters(where, class.Parameters); err != nil {
		return err
	}
	if err := checkNamespace(where, class.Parameters, claim.Namespace); err != nil {
		return err
	}
	return checkProtocols(claim.Spec.Protocols...)
}

// checkAccess says whether an access can be served by its class.
func checkAccess(access *cosi.BucketAccess, class *cosi.BucketAccessClass) error {
	where := describe("BucketAccessClass", class.Name)
	if !strings.EqualFold(string(class.AuthenticationType), string(cosi.AuthenticationTypeKey)) {
		return refuse("%s: authenticationType %q is not served; use Key", where, class.AuthenticationType)
	}
	if err := onlyKnown(where, class.Parameters, namespacesParameter); err != nil {
		return err
	}
	if err := checkNamespace(where, class.Parameters, access.Namespace); err != nil {
		return err
	}
	if err := checkSecretName(access); err != nil {
		return err
	}
	return checkProtocols(access.Spec.Protocol)
}

func checkSecretName(access *cosi.BucketAccess) error {
	if name := access.Spec.CredentialsSecretName; len(validation.IsDNS1123Subdomain(name)) > 0 {
		return refuse("credentialsSecretName %q is not a valid name for a Secret", name)
	}
	return nil
}

func describe(kind, name string) string { return fmt.Sprintf("%s %q", kind, name) }
