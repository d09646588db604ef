package web

import (
	"crypto/sha256"
	"embed"
	"encoding/hex"
	"io/fs"
	"net/http"
	"strings"
)

//go:embed static templates
var files embed.FS

// assetVersion is a digest of the static files. It is in their URLs, so they are
// the one kind of answer that a browser may keep.
var assetVersion = func() string {
	names, _ := fs.Glob(files, "static/*") // the pattern is sound
	digest := sha256.New()
	for _, name := range names {
		data, _ := files.ReadFile(name) // it is embedded
		digest.Write(data)
	}
	return hex.EncodeToString(digest.Sum(nil)[:6])
}()

func serveAsset(w http.ResponseWriter, r *http.Request) {
	version, name, _ := strings.Cut(r.PathValue("name"), "-")
	if _, err := fs.Stat(files, "static/"+name); err != nil {
		http.NotFound(w, r)
		return
	}
	// During an upgrade another node may have named another version.
	if version == assetVersion {
		w.Header().Set("Cache-Control", "public, max-age=31536000, immutable")
	}
	http.ServeFileFS(w, r, files, "static/"+name)
}
