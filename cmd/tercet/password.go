package main

import (
	"errors"
	"fmt"
	"io"
	"os"
	"strings"
	"unicode/utf8"

	"golang.org/x/term"

	"tercet/node/auth"
)

// maxPasswordInput has room for the end of the line.
const maxPasswordInput = auth.MaxPasswordBytes + len("\r\n")

func readPasswordFile(path string) (string, error) {
	text, err := readAtMost(path, maxPasswordInput)
	if err != nil {
		return "", err
	}
	return passwordIn(text)
}

func passwordIn(text []byte) (string, error) {
	password := strings.TrimSuffix(strings.TrimSuffix(string(text), "\n"), "\r")
	if password == "" || len(password) > auth.MaxPasswordBytes || strings.ContainsAny(password, "\x00\r\n") || !utf8.ValidString(password) {
		return "", fmt.Errorf("a password is one line of UTF-8, of 1 to %d bytes", auth.MaxPasswordBytes)
	}
	return password, nil
}

// readNewPassword asks twice at a terminal, and otherwise takes the whole input.
func readNewPassword(input io.Reader, prompts io.Writer) (string, error) {
	file, isFile := input.(*os.File)
	if !isFile || !term.IsTerminal(int(file.Fd())) {
		text, err := io.ReadAll(io.LimitReader(input, int64(maxPasswordInput)+1))
		if err != nil {
			return "", fmt.Errorf("reading the new password: %w", err)
		}
		password, err := passwordIn(text)
		if err != nil {
			return "", fmt.Errorf("give the new password on standard input: %w", err)
		}
		return password, nil
	}
	var typed [2][]byte
	for i, prompt := range []string{"New password: ", "Again: "} {
		fmt.Fprint(prompts, prompt)
		var err error
		typed[i], err = term.ReadPassword(int(file.Fd()))
		if fmt.Fprintln(prompts); err != nil {
			return "", fmt.Errorf("reading the new password: %w", err)
		}
	}
	if string(typed[0]) != string(typed[1]) {
		return "", errors.New("the two passwords differ")
	}
	return passwordIn(typed[0])
}
