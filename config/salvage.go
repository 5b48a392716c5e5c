package config

import "regexp"

// adminBlock matches the top-level admin key and the lines that belong to it.
var adminBlock = regexp.MustCompile(`(?m)^admin:.*(\n([ \t#].*|\r?$))*`)

// SalvageAdmin finds the admin settings in a file that Load may refuse, with the
// default for any that it cannot read. After a bad edit the process serves on,
// and its operator must still be able to reach it.
func SalvageAdmin(path string) (Admin, error) {
	data, err := readFile(path)
	if err != nil {
		return Admin{}, err
	}
	d, err := newDecoder(path)
	if err != nil {
		return Admin{}, err
	}
	root := d.document(data)
	if root == nil {
		root = d.document(adminBlock.Find(data))
	}
	cfg := defaultConfig()
	if root != nil {
		configKeys(cfg).decode(d, "", root)
	}
	return cfg.Admin, nil
}
