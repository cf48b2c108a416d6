// Reads what DataBlock in document.h wrote.

const blocksNamed = (name) => [...document.querySelectorAll(`script[data-block="${name}"]`)];

async function unpack(block) {
  const text = atob(block.textContent);
  const bytes = new Uint8Array(text.length);
  for (let i = 0; i < text.length; i++) bytes[i] = text.charCodeAt(i);
  const stream = new Response(bytes).body.pipeThrough(new DecompressionStream("deflate"));
  return new Response(stream).json();
}

// Puts a block's values at their cases' places in `column`.
async function unpackInto(column, block) {
  const { steps, values } = await unpack(block);
  let place = 0;
  values.forEach((value, i) => (column[(place += steps[i])] = value));
}
