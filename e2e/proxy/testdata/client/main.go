// Client sends one request with Go's default client, and prints the status.
package main

import (
	"fmt"
	"log"
	"net/http"
	"os"
	"strings"
)

func main() {
	method, body := os.Args[1], ""
	if method == http.MethodPost {
		body = "amount=25"
	}
	req, err := http.NewRequest(method, os.Args[2], strings.NewReader(body))
	if err != nil {
		log.Fatal(err)
	}
	req.Header.Set("Authorization", "Bearer placeholder")
	res, err := http.DefaultClient.Do(req)
	if err != nil {
		log.Fatal(err)
	}
	fmt.Println(res.StatusCode)
}
