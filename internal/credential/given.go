package credential

import (
	"net/url"
	"strings"
)

// Given is the source for secrets that the tool got by another way than a header,
// as a local process does in its environment. It adds nothing to a request.
type Given []string

// Add implements [Source].
func (g Given) Add(*Request) (Added, error) { return Added{Secrets: g}, nil }

// InSetting returns the secrets in a variable of the environment, or in the value of a flag.
func InSetting(name, value string) []string {
	u, err := url.Parse(value)
	switch {
	case strings.HasPrefix(value, "/"), strings.HasPrefix(value, "~"), strings.HasPrefix(value, "."), strings.Contains(value, `:\`):
		return nil // a path, even if it is that of a key
	case err == nil && u.Host != "":
		if password, has := u.User.Password(); has {
			return []string{password}
		}
		return randomWords(u.RawQuery)
	case secretName.MatchString(strings.ToLower(name)):
		return secretsIn(value)
	case name == "":
		return nil // an argument, such as a package with its version
	}
	return randomWords(value)
}

// InArguments returns the secrets in a command's arguments.
func InArguments(args []string) (secrets []string) {
	flag := ""
	for _, arg := range args {
		name, value, joined := strings.Cut(arg, "=")
		switch {
		case joined && !strings.Contains(name, ":"):
			secrets, flag = append(secrets, InSetting(name, value)...), ""
		case strings.HasPrefix(arg, "-"):
			flag = arg
		case secretName.MatchString(strings.ToLower(flag)):
			secrets, flag = append(secrets, InSetting(flag, arg)...), ""
		default:
			secrets, flag = append(secrets, InSetting("", arg)...), ""
		}
	}
	return secrets
}
