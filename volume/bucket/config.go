package bucket

import (
	"crypto/x509"
	"fmt"
	"net/url"
	"strings"

	"stowage.dev/stowage/volume"
)

// Config says where a server is and how to sign in to it.
type Config struct {
	Endpoint string
	// IAMEndpoint is Endpoint if empty.
	IAMEndpoint string
	Region      string
	Key         Key
	// CA holds PEM certificates to trust instead of the system's.
	CA string
}

// Key is a pair of S3 credentials.
type Key struct{ ID, Secret string }

// ParseConfig reads the data of a store's Secret. Its errors wrap
// volume.ErrInvalid and never quote a value, since tenants see them.
func ParseConfig(data map[string][]byte) (Config, error) {
	// A Secret made from files has their byte order marks and line ends.
	value := func(key string) string { return strings.Trim(string(data[key]), "\ufeff \t\r\n") }
	for _, key := range []string{"endpoint", "region", "accessKeyID", "secretAccessKey"} {
		if value(key) == "" {
			return Config{}, fmt.Errorf("%w: key %s is missing or empty", volume.ErrInvalid, key)
		}
	}
	for _, key := range []string{"endpoint", "iamEndpoint"} {
		if value(key) != "" && !plainURL(value(key)) {
			return Config{}, fmt.Errorf("%w: key %s must look like https://host[:port], with no user, query or fragment",
				volume.ErrInvalid, key)
		}
	}
	config := Config{
		Endpoint:    strings.TrimRight(value("endpoint"), "/"),
		IAMEndpoint: strings.TrimRight(value("iamEndpoint"), "/"),
		Region:      value("region"),
		Key:         Key{ID: value("accessKeyID"), Secret: value("secretAccessKey")},
		CA:          value("ca.crt"),
	}
	if config.CA != "" && !x509.NewCertPool().AppendCertsFromPEM([]byte(config.CA)) {
		return Config{}, fmt.Errorf("%w: key ca.crt holds no PEM certificate", volume.ErrInvalid)
	}
	return config, nil
}

func plainURL(text string) bool {
	u, err := url.Parse(text)
	return err == nil && (u.Scheme == "http" || u.Scheme == "https") && u.Hostname() != "" &&
		u.User == nil && u.RawQuery == "" && u.Fragment == ""
}
