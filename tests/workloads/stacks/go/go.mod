module gopher

go 1.16
