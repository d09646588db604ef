package web

import (
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"net/http"
	"strings"
)

//go:embed static templates
var files embed.FS

// asset is a file that is the same for everybody. Its name in a URL holds its
// digest, so it is the one kind of answer that a browser may keep.
type asset struct {
	contentType string
	data        []byte
	version     string
}

var assets = map[string]asset{
	"console.css": join("text/css; charset=utf-8", "base.css", "components.css", "pages.css", "replies.css"),
	"console.js":  join("text/javascript; charset=utf-8", "console.js"),
	"logo.svg":    join("image/svg+xml", "logo.svg"),
}

func join(contentType string, names ...string) asset {
	a := asset{contentType: contentType}
	for _, name := range names {
		data, err := files.ReadFile("static/" + name)
		if err != nil {
			panic(err) // the files are embedded
		}
		a.data = append(a.data, data...)
	}
	sum := sha256.Sum256(a.data)
	a.version = hex.EncodeToString(sum[:6])
	return a
}

func serveAsset(w http.ResponseWriter, r *http.Request) {
	version, name, _ := strings.Cut(r.PathValue("name"), "-")
	a, ok := assets[name]
	if !ok {
		http.NotFound(w, r)
		return
	}
	// During an upgrade another node may have named another version.
	if version == a.version {
		w.Header().Set("Cache-Control", "public, max-age=31536000, immutable")
	}
	w.Header().Set("Content-Type", a.contentType)
	_, _ = w.Write(a.data)
}
