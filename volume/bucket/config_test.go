package bucket

import (
	"errors"
	"maps"
	"slices"
	"strings"
	"testing"

	"stowage.dev/stowage/volume"
)

func secretWith(changes map[string]string) map[string][]byte {
	values := map[string]string{"endpoint": "https://s3.test", "region": "r", "accessKeyID": "id", "secretAccessKey": "hush"}
	maps.Copy(values, changes)
	data := map[string][]byte{}
	for key, value := range values {
		data[key] = []byte(value)
	}
	return data
}

func TestConfigFromFiles(t *testing.T) {
	got, err := ParseConfig(secretWith(map[string]string{"endpoint": "\ufeffhttps://s3.test/\r\n", "secretAccessKey": "hush\n"}))
	want := Config{Endpoint: "https://s3.test", Region: "r", Key: Key{ID: "id", Secret: "hush"}}
	if err != nil || got != want {
		t.Errorf("got %+v, %v; want %+v", got, err, want)
	}
}

func TestBadConfigNamesTheKeyAndNoValue(t *testing.T) {
	for _, c := range []struct{ key, value string }{
		{"endpoint", ""}, {"region", " \n"}, {"accessKeyID", ""}, {"secretAccessKey", ""},
		{"endpoint", "s3.test:9000"}, {"endpoint", "ftp://s3.test"}, {"endpoint", "https://"},
		{"endpoint", "https://id:hush@s3.test"}, {"endpoint", "https://s3.test?hush"},
		{"iamEndpoint", "hush"}, {"ca.crt", "hush"},
	} {
		_, err := ParseConfig(secretWith(map[string]string{c.key: c.value}))
		if !errors.Is(err, volume.ErrInvalid) || !strings.Contains(err.Error(), c.key) || strings.Contains(err.Error(), "hush") {
			t.Errorf("%s=%q: got %v", c.key, c.value, err)
		}
	}
}

func TestBucketNames(t *testing.T) {
	for name, valid := range map[string]bool{
		"bucket-0b0c7a52-3c5e-4f0e-9d55-0f0e8f6c1a11": true, "a.b": true, strings.Repeat("a", 63): true,
		"": false, "ab": false, "Upper": false, "a*c": false, "abc/def": false, "-abc": false, "abc\n": false,
		strings.Repeat("a", 64): false,
	} {
		if _, err := new(Store).Bucket(name); (err == nil) != valid {
			t.Errorf("%q: got %v, want valid=%t", name, err, valid)
		}
	}
}

func TestPartRanges(t *testing.T) {
	if got, want := partRanges(25, 10), []string{"bytes=0-9", "bytes=10-19", "bytes=20-24"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	if got, want := partRanges(20, 10), []string{"bytes=0-9", "bytes=10-19"}; !slices.Equal(got, want) {
		t.Errorf("got %v, want %v", got, want)
	}
	largest := partRanges(5<<40, 256<<20)
	if len(largest) > maxParts || !strings.HasSuffix(largest[len(largest)-1], "-5497558138879") {
		t.Errorf("5 TiB: %d parts, the last %s", len(largest), largest[len(largest)-1])
	}
}
