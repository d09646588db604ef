package api

import (
	"context"
	"net/http"
	"strings"
	"time"
)

// SignInLink is the answer of POST /sign-in-links.
type SignInLink struct {
	URL       string    `json:"url"` // only a path, if the console has no console_url
	ExpiresAt time.Time `json:"expires_at"`
}

// SignInLink returns a whole URL that signs one browser in with the client's token.
func (c *Client) SignInLink(ctx context.Context) (link SignInLink, err error) {
	err = c.Do(ctx, http.MethodPost, "/sign-in-links", struct{}{}, &link)
	if strings.HasPrefix(link.URL, "/") {
		link.URL = strings.TrimRight(c.URL, "/") + link.URL
	}
	return link, err
}
