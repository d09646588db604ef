package text

import "fmt"

// At adds a place in a file, if one is known, in the form that Caddy's own messages use.
func At(place string, err error) error {
	if place == "" {
		return err
	}
	return fmt.Errorf("%w, at %s", err, place)
}
