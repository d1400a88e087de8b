package main

import (
	"fmt"
	"net/http"
	"net/url"

	"tercet/node/api"
)

// fetchPages reads a whole list, by the largest pages. items picks the entries and the total out of one answer.
func fetchPages[A, T any](c *apiClient, path string, query url.Values, items func(A) ([]T, int)) ([]T, error) {
	all := []T{}
	for {
		var answer A
		if err := c.call(http.MethodGet, fmt.Sprintf("%s?%s&limit=%d&offset=%d", path, query.Encode(), api.MaxLimit, len(all)), nil, &answer); err != nil {
			return nil, err
		}
		page, total := items(answer)
		if all = append(all, page...); len(page) == 0 || len(all) >= total {
			return all, nil
		}
	}
}
