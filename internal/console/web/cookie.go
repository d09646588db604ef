package web

import (
	"crypto/rand"
	"crypto/sha256"
	"crypto/subtle"
	"encoding/hex"
	"net/http"
	"time"
)

// A browser has one secret, in a cookie, from its first visit. The token in its
// forms and the name of its stored sign-in are both derived from that secret,
// and neither gives it away. Signing in or out replaces it.
const (
	secretCookie = "countersign"
	flowCookie   = "countersign-oidc"
)

func derive(purpose, secret string) string {
	sum := sha256.Sum256([]byte(purpose + "\x00" + secret))
	return hex.EncodeToString(sum[:])
}

func (r *request) csrf() string { return derive("csrf", r.secret) }

func (r *request) validCSRF() bool {
	return r.secret != "" && subtle.ConstantTimeCompare([]byte(r.PostFormValue("csrf")), []byte(r.csrf())) == 1
}

func (h *Handler) newSecret(r *request) {
	r.secret = rand.Text()
	h.setCookie(r, secretCookie, r.secret, signInLifetime)
}

func (h *Handler) secure(r *request) bool { return r.TLS != nil || h.public().Scheme == "https" }

// cookieName has, under HTTPS, the prefix that stops a sibling host from setting it.
func (h *Handler) cookieName(r *request, name string) string {
	if h.secure(r) {
		return "__Host-" + name
	}
	return name
}

func (h *Handler) cookie(r *request, name string) string {
	c, err := r.Cookie(h.cookieName(r, name))
	if err != nil {
		return ""
	}
	return c.Value
}

// setCookie deletes the cookie if the lifetime is negative.
func (h *Handler) setCookie(r *request, name, value string, lifetime time.Duration) {
	http.SetCookie(r.w, &http.Cookie{
		Name: h.cookieName(r, name), Value: value, Path: "/", MaxAge: int(lifetime.Seconds()),
		HttpOnly: true, Secure: h.secure(r),
		SameSite: http.SameSiteLaxMode, // under Strict, a link from a chat message would arrive signed out
	})
}
