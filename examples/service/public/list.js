const response = await fetch("/files");
const files = response.ok ? await response.json() : [];
document.getElementById(response.ok ? "member" : "guest").hidden = false;

for (const file of files.sort((a, b) => a.name.localeCompare(b.name))) {
  // `append` takes a string as text, so a file's name is never read as HTML.
  const link = document.createElement("a");
  link.href = `/files/${file.id}`;
  link.append(file.name);
  const item = document.createElement("li");
  item.append(link, ` (${file.size} bytes, from ${file.user})`);
  document.querySelector("ul").append(item);
}
